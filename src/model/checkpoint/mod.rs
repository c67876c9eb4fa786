//! A model's weights, read from safetensors or PyTorch files.

mod layout;
mod pickle;
mod pytorch;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use memmap2::{Mmap, MmapOptions};
use safetensors::{Dtype, SafeTensors};

use super::hub::{Files, read_json};
use super::kernel::{Linear, Norm, Precision};
use super::memory::can_allocate;
use super::tensor::{FloatType, Tensor};
use crate::error::{Error, Result};
use crate::interrupt;
use layout::Layout;

const WEIGHT_FILES: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

pub struct Checkpoint {
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    path: PathBuf,
    layout: Layout,
    is_read: AtomicBool,
}

#[derive(serde::Deserialize)]
struct ShardIndex {
    weight_map: HashMap<String, String>,
}

impl Checkpoint {
    pub fn from_files(files: &Files) -> Result<Self> {
        Self::open_directory(files, "")
    }

    /// `prefix` is empty, or a subdirectory of the model with a trailing slash.
    pub fn open_directory(files: &Files, prefix: &str) -> Result<Self> {
        let alternatives = WEIGHT_FILES.map(|file| format!("{prefix}{file}"));
        let mut paths =
            vec![files.require_first_file(&alternatives.each_ref().map(String::as_str))?];
        if has_extension(&paths[0], "json") {
            let shards: BTreeSet<_> =
                read_json::<ShardIndex>(&paths[0])?.weight_map.into_values().collect();
            let find_shard = |shard| files.require_first_file(&[&format!("{prefix}{shard}")]);
            paths = shards.iter().map(find_shard).collect::<Result<_>>()?;
        }
        let sizes = paths.iter().map(|path| path.metadata().map_or(0, |file| file.len() as usize));
        let sizes: Vec<_> = sizes.collect();
        // Quantised weights are smaller than stored ones, but inference needs memory too.
        let required_bytes = sizes.iter().sum::<usize>() / 4 * 3 + (256 << 20);
        let memory_error = || {
            Error::Model(format!(
                "{} needs about {} MB of memory, and there is not that much; choose a smaller model, or a server",
                files.name,
                required_bytes / 1_000_000
            ))
        };
        if !can_allocate(required_bytes) {
            return Err(memory_error());
        }
        let mut entries = BTreeMap::new();
        for (path, size) in paths.iter().zip(sizes) {
            let bytes = map_file(path, 0..size).map_err(|error| match error.kind() {
                std::io::ErrorKind::OutOfMemory => memory_error(),
                _ => Error::file(path)(error),
            })?;
            let tensors = match has_extension(path, "bin") {
                true => pytorch::list_tensors(&bytes),
                false => list_safetensors(&bytes),
            };
            let tensors = tensors.map_err(|error| {
                Error::Model(format!(
                    "cannot read the weights in {}; if the file is damaged, delete it to download it again: {error}",
                    path.display()
                ))
            })?;
            entries.extend(tensors.into_iter().map(|(name, layout)| {
                (name, Entry { path: path.clone(), layout, is_read: AtomicBool::new(false) })
            }));
        }
        Ok(Self { entries })
    }

    pub fn has_tensor(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// The tensors that have not been read.
    pub fn list_unused_tensors(&self) -> impl Iterator<Item = &str> {
        let entries = self.entries.iter();
        entries.filter(|(_, entry)| !entry.is_read.load(Ordering::Relaxed)).map(|(name, _)| &**name)
    }

    /// Each tensor is mapped separately, so that the file's pages do not stay in the process's memory.
    pub fn read_tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        interrupt::check()?;
        let fail = |problem: String| Error::Model(format!("the tensor {name} {problem}"));
        let entry =
            self.entries.get(name).ok_or_else(|| fail("is missing from the weights".into()))?;
        let float_type = entry.layout.float_type.clone().map_err(|type_name| {
            fail(format!("has the type {type_name}; only F32, F16 and BF16 are supported"))
        })?;
        if entry.layout.shape != shape || shape.contains(&0) {
            return Err(fail(format!(
                "has the shape {:?}, but config.json implies {shape:?}",
                entry.layout.shape
            )));
        }
        entry.is_read.store(true, Ordering::Relaxed);
        let bytes = map_file(&entry.path, entry.layout.byte_range.clone())
            .map_err(Error::file(&entry.path))?;
        let column_count = shape[shape.len() - 1];
        let strides = match entry.layout.strides.as_deref() {
            Some(&[stride]) if stride != 1 => [0, stride],
            Some(&[row, column]) if [row, column] != [column_count, 1] => [row, column],
            _ => return Ok(Tensor { bytes: Box::new(bytes), float_type, column_count }),
        };
        let element_bytes = float_type.count_bytes();
        let element_count = shape.iter().fold(1, |count, &size| size.saturating_mul(count));
        if element_count > bytes.len() / element_bytes {
            return Err(fail(format!("has the strides {strides:?}, so its elements overlap")));
        }
        let mut row_major = Vec::with_capacity(element_count * element_bytes);
        for index in 0..element_count {
            let offset = index / column_count * strides[0] + index % column_count * strides[1];
            row_major.extend_from_slice(&bytes[offset * element_bytes..][..element_bytes]);
        }
        Ok(Tensor { bytes: Box::new(row_major), float_type, column_count })
    }

    pub fn read_vector(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        Ok(self.read_tensor(name, &[length])?.select_rows(&[0]).values().to_vec())
    }

    pub fn read_rms_norm(&self, name: &str, size: usize, epsilon: f32) -> Result<Norm> {
        Ok(Norm {
            weights: self.read_vector(&format!("{name}.weight"), size)?,
            biases: None,
            epsilon,
        })
    }

    pub fn read_layer_norm(&self, name: &str, size: usize, epsilon: f32) -> Result<Norm> {
        // The first BERT checkpoints say gamma and beta.
        let is_legacy = self.has_tensor(&format!("{name}.gamma"));
        let suffixes = if is_legacy { ["gamma", "beta"] } else { ["weight", "bias"] };
        let [weights, biases] =
            suffixes.map(|suffix| self.read_vector(&format!("{name}.{suffix}"), size));
        Ok(Norm { weights: weights?, biases: Some(biases?), epsilon })
    }

    /// One layer that concatenates the outputs of `layers`, each given by its name and output count.
    pub fn read_linear<P: Precision>(
        &self,
        layers: &[(String, usize)],
        input_count: usize,
        has_bias: bool,
    ) -> Result<Linear<P>> {
        // Each tensor with the index of its first output.
        let (mut tensors, mut biases) = (Vec::new(), Vec::new());
        for (name, output_count) in layers {
            let shape = [*output_count, input_count];
            tensors.push((biases.len(), self.read_tensor(&format!("{name}.weight"), &shape)?));
            biases.extend(match has_bias {
                true => self.read_vector(&format!("{name}.bias"), *output_count)?,
                false => vec![0.0; *output_count],
            });
        }
        Linear::new(input_count, biases, |output, row| {
            let (start, tensor) =
                &tensors[tensors.partition_point(|(start, _)| *start <= output) - 1];
            tensor.read_row(output - start, row);
        })
    }
}

fn map_file(path: &Path, range: Range<usize>) -> std::io::Result<Mmap> {
    // SAFETY: cached files are never modified, only linked once they are complete. Mappings are
    // dropped when the model has loaded.
    unsafe {
        MmapOptions::new().offset(range.start as u64).len(range.len()).map(&File::open(path)?)
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual == extension)
}

fn list_safetensors(bytes: &[u8]) -> Result<Vec<(String, Layout)>> {
    let (header_length, metadata) =
        SafeTensors::read_metadata(bytes).map_err(|error| Error::Invalid(error.to_string()))?;
    let data_start = size_of::<u64>() + header_length;
    let entries = metadata.tensors().into_iter().map(|(name, info)| {
        let float_type = match info.dtype {
            Dtype::F32 => Ok(FloatType::F32),
            Dtype::F16 => Ok(FloatType::F16),
            Dtype::BF16 => Ok(FloatType::Bf16),
            other => Err(other.to_string()),
        };
        let byte_range = data_start + info.data_offsets.0..data_start + info.data_offsets.1;
        (name, Layout { byte_range, float_type, shape: info.shape.clone(), strides: None })
    });
    Ok(entries.collect())
}
