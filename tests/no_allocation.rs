//! Nothing allocates between clone and exec, where another thread may hold the allocator's lock.
#![allow(unsafe_code, reason = "it replaces the allocator, and forks for its control")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::SeqCst};

use fumehood::{Language, Mode, Payload, Policy, Sandbox};
use rustix::pty::OpenptFlags;

static TEST_PROCESS: AtomicU32 = AtomicU32::new(0);
/// In memory that every fork shares.
static USES_IN_FORKS: AtomicPtr<AtomicUsize> = AtomicPtr::new(std::ptr::null_mut());

fn uses_in_forks() -> Option<&'static AtomicUsize> {
    // SAFETY: the pointer is null, or to a zeroed mapping that is never unmapped.
    unsafe { USES_IN_FORKS.load(SeqCst).as_ref() }
}

struct Counting;

impl Counting {
    fn count() {
        if let Some(uses) =
            uses_in_forks().filter(|_| std::process::id() != TEST_PROCESS.load(SeqCst))
        {
            uses.fetch_add(1, SeqCst);
        }
    }
}

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Self::count();
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        Self::count();
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn nothing_allocates_between_clone_and_exec() {
    TEST_PROCESS.store(std::process::id(), SeqCst);
    let (access, shared) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping touches no existing memory.
    USES_IN_FORKS.store(
        unsafe { libc::mmap(std::ptr::null_mut(), 8, access, shared, -1, 0) }.cast(),
        SeqCst,
    );

    // The long path would not fit a buffer on the stack.
    let world = common::World::new();
    world.write(format!("{0}/{0}/.env", "long".repeat(50)), "");
    world.write(".git/config", "[remote]\nurl = https://token@git.example.invalid/");
    let orphan = world.write("orphan", "#!/no/such/interpreter");
    std::fs::set_permissions(&orphan, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let base = || Policy::default().project(&world.project).memory(1 << 30);
    let mut policies = vec![
        base(),
        base().write("."),
        base().overlay(true),
        base().mode(Mode::Confined),
        base().mode(Mode::Passthrough),
    ];
    policies.extend(cfg!(feature = "proxy").then(|| base().forward(9)));

    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let (master, stdout) =
        (rustix::pty::openpt(flags).unwrap(), rustix::io::dup(std::io::stdout()).unwrap());
    rustix::pty::unlockpt(&master).unwrap();
    let payload = Payload::snippet(Language::Shell, "setsid sleep 300 & test -t 1");
    for sandbox in policies.into_iter().map(|policy| Sandbox::new(policy).unwrap()) {
        assert_eq!(sandbox.run(&payload).unwrap().exit_code, Some(1));
        assert!(sandbox.run(&Payload::program(&orphan)).is_err());
        rustix::stdio::dup2_stdout(rustix::pty::ioctl_tiocgptpeer(&master, flags).unwrap())
            .unwrap();
        let on_terminal = sandbox.prepare(&payload).inherit_output().run();
        rustix::stdio::dup2_stdout(&stdout).unwrap();
        assert!(on_terminal.unwrap().success());
    }
    assert_eq!(uses_in_forks().unwrap().load(SeqCst), 0);

    // SAFETY: after libc's fork the allocator may be used, and the child does nothing else.
    unsafe {
        let control = libc::fork();
        if control == 0 {
            std::hint::black_box(Box::new(1));
            libc::_exit(0);
        }
        libc::waitpid(control, std::ptr::null_mut(), 0);
    }
    assert_eq!(uses_in_forks().unwrap().load(SeqCst), 2);
}
