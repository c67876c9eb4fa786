//! How much memory a model may use.

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The machine's memory in bytes, or its container's limit if that is lower.
pub fn get_memory_limit() -> usize {
    let refresh = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    System::new_with_specifics(refresh).map_or(usize::MAX, |system| {
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as usize
    })
}

/// A container enforces its limit by killing the process, so a trial allocation is not enough.
pub fn can_allocate(bytes: usize) -> bool {
    bytes <= get_memory_limit()
        && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
}
