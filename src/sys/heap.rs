//! glibc's heap, for a process that lives long. Other C libraries need none of this.

/// Has all threads share one arena. Otherwise each grows to the most that its thread ever used.
pub(crate) fn share_one_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and sets one parameter under the allocator's lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Gives freed memory back to the kernel.
pub(crate) fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena that it trims.
    unsafe {
        libc::malloc_trim(0);
    }
}
