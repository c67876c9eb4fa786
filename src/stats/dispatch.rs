//! Choosing vector instructions at run time, so that one build suits every processor.

/// Runs `operation` compiled for AVX2 if the processor has it. Whatever `operation` calls must be
/// `#[inline(always)]` to be compiled that way too, so write loops with `for`.
#[inline(always)]
pub fn run_vectorized<T>(operation: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn run_with_avx2<T>(operation: impl FnOnce() -> T) -> T {
            operation()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { run_with_avx2(operation) };
    }
    operation()
}
