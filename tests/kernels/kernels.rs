//! The matrix products without the rest of the crate. See `run-arm` and `run-vnni`.

#![allow(dead_code)]

#[path = "../../src/model/kernel"]
mod kernel {
    mod instruction_set;
    mod int16;
    mod precision;
    mod precision_tests;
    mod q8;
    mod vector;
}
