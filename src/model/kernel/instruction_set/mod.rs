//! The few vector instructions that the matrix products need, and their selection at run time.
//!
//! A [`Kernel`] is written once, and compiled for each instruction set. All give identical results:
//! integer sums are exact, and floats are rounded at the same steps.

mod interface;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub use interface::{InstructionSet, Kernel, Line, OffsetCorrection, load_line, store_line};

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub enum Backend {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512Vnni),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    NeonDotProduct(neon::NeonDotProduct),
    Portable,
}

impl Backend {
    /// Fastest first.
    pub fn list_supported() -> Vec<Self> {
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512Vnni::detect().map(Self::Avx512Vnni),
            #[cfg(target_arch = "x86_64")]
            x86::AvxVnni::detect().map(Self::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::NeonDotProduct::detect().map(Self::NeonDotProduct),
            Some(Self::Portable),
        ];
        candidates.into_iter().flatten().collect()
    }

    pub fn get_fastest() -> Self {
        static FASTEST: LazyLock<Backend> = LazyLock::new(|| Backend::list_supported()[0]);
        *FASTEST
    }

    pub fn run_kernel(self, kernel: impl Kernel) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni(instructions) => instructions.run_kernel(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni(instructions) => instructions.run_kernel(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(instructions) => instructions.run_kernel(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(instructions) => instructions.run_kernel(kernel),
            #[cfg(target_arch = "aarch64")]
            Self::NeonDotProduct(instructions) => instructions.run_kernel(kernel),
            Self::Portable => kernel.run(portable::Portable),
        }
    }
}
