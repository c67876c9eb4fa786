//! The public data that `fetch` knows, pinned to a commit and a checksum.

use std::path::{Path, PathBuf};

use crate::download::{self, Expected};
use crate::error::{Error, Result, invalid};

const HOST: &str = "https://raw.githubusercontent.com";

pub struct Dataset {
    pub name: &'static str,
    pub holds: &'static str,
    pub licence: &'static str,
    /// `OWNER/REPO` on GitHub.
    pub repository: &'static str,
    commit: &'static str,
    /// Each path, with its size and its SHA-256.
    files: &'static [(&'static str, u64, &'static str)],
}

pub const DLATK: Dataset = Dataset {
    name: "dlatk",
    holds: "Lexica age_gender (Sap et al. 2014) and fb_topics (Schwartz et al. 2013)",
    licence: "age_gender: CC BY-NC-SA 3.0, non-commercial; fb_topics: GPL-3.0",
    repository: "dlatk/dlatk",
    commit: "bcc0e43f09907894229196b32e586704cc1c915f",
    files: &[(
        "dlatk/data/dlatk_lexica.db",
        37_343_232,
        "828db612b1177c869d9df8dbdf48410c0a5200a31b02e0f2ed60ad810f0524f3",
    )],
};

pub const EMPATH: Dataset = Dataset {
    name: "empath",
    holds: "A lexicon of 194 categories (Fast et al. 2016)",
    licence: "MIT",
    repository: "Ejhfast/empath-client",
    commit: "3f77509adf4e48a5f90aa991e2169ef23a0393dd",
    files: &[(
        "empath/data/categories.tsv",
        135_655,
        "592c6974c183b65b56248628316631f938c29c2ab90334022cdbfdcda45ef1f7",
    )],
};

pub const PERSUASION: Dataset = Dataset {
    name: "persuasion",
    holds: "1,017 typed dialogues about a donation, with age and sex (Wang et al. 2019)",
    licence: "Apache-2.0",
    repository: "ohyj1002/persuasionforgood",
    commit: "3fbc0df7bd2a081413cad6e6092e7c712efc26c4",
    files: &[
        (
            "data/FullData/full_dialog.csv",
            2_589_704,
            "3ecaa3e9f0577170b91c3306d2439c910150cf010b76e7637ef3bab724075a9f",
        ),
        (
            "data/FullData/full_info.csv",
            476_881,
            "93be6f62d41f4925e8be21534c23cd75444e1a5d5384abe13b15eda2b37838b4",
        ),
    ],
};

pub const CASINO: Dataset = Dataset {
    name: "casino",
    holds: "1,030 typed negotiations, with age, gender and satisfaction (Chawla et al. 2021)",
    licence: "CC BY 4.0",
    repository: "kushalchawla/CaSiNo",
    commit: "2f6ed4a6a55110152a7699fbaa8150d6036314be",
    files: &[
        (
            "data/split/casino_train.json",
            3_763_692,
            "6b953d153fc8c78f27e911c1439b93b9b3519357e3ba825091b2e567845ba3a7",
        ),
        (
            "data/split/casino_valid.json",
            112_116,
            "91f2d1f09accedf98667ac081fd5083752738390734e991601b036643da077e0",
        ),
        (
            "data/split/casino_test.json",
            424_211,
            "bf6da2d7c105396300d85a65819c04d99304ac9abb8a590ba342fd0c86b4dd12",
        ),
    ],
};

impl Dataset {
    /// Saves verified copies of the files in `directory`, and returns their paths in order.
    pub fn download_files(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        let mirror = std::env::var("COLLOQ_MIRROR").ok().filter(|mirror| !mirror.is_empty());
        let base = mirror.as_deref().unwrap_or(HOST).trim_end_matches('/');
        let paths = self.files.iter().map(|&(file, size, sha256)| {
            let location = format!("{base}/{}/{}/{file}", self.repository, self.commit);
            let label = file.rsplit('/').next().unwrap_or(file);
            let expected = Expected { size: Some(size), sha256: Some(sha256) };
            let path = directory.join(label);
            if base.starts_with("http://") || base.starts_with("https://") {
                download_url(label, &location, expected, &path)?;
            } else {
                std::fs::copy(&location, &path).map_err(Error::file(Path::new(&location)))?;
                download::verify_file(label, expected, &path)?;
            }
            Ok(path)
        });
        paths.collect()
    }
}

fn download_url(label: &str, url: &str, expected: Expected, path: &Path) -> Result<()> {
    let client = download::build_client(|builder| builder)?;
    download::download_file(label, || client.get(url), expected, path).map_err(
        |error| match error {
            Error::Invalid(message) => {
                invalid!("{message}; COLLOQ_MIRROR can name another URL, or a directory")
            }
            other => other,
        },
    )
}
