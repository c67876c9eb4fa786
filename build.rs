use std::env::var;
use std::process::Command;

fn main() {
    // `include_dir!` cannot tell Cargo which folders it read.
    println!("cargo::rerun-if-changed=schema");
    println!("cargo::rerun-if-changed=queries");
    // The plain table of relocations is 2 MB, and to read it takes an eighth of a start.
    if var("HOST") == var("TARGET") && get_glibc_version() >= Some(vec![2, 36]) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn get_glibc_version() -> Option<Vec<u32>> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.trim().strip_prefix("glibc ")?.split('.').map(|part| part.parse().ok()).collect()
}
