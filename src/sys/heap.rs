//! The C library's heap.

/// Gives freed memory back to the kernel. glibc would keep it, in one arena for each thread.
pub(crate) fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena that it trims.
    unsafe {
        libc::malloc_trim(0);
    }
}
