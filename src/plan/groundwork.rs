//! What the runs of one policy have in common: the system's grants, and the seccomp filter.
//!
//! Nothing that decides what is hidden belongs here. That is looked up for each run.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::grants::Grants;
use super::{Arch, Circumstances, SyscallPolicy, filter};
use crate::sys::confine::Instruction;

/// A server that runs for days must still see what is installed meanwhile.
const SHELF_LIFE: Duration = Duration::from_secs(1);

pub(super) struct Groundwork {
    /// The policy's and the system's.
    pub grants: Grants,
    pub filter: Arc<[Instruction]>,
    given: Circumstances,
    made: Instant,
}

#[derive(Default)]
pub(crate) struct Shelf(Mutex<Option<Arc<Groundwork>>>);

impl Shelf {
    pub(super) fn get(&self, of_policy: &Grants, given: Circumstances) -> Arc<Groundwork> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|kept| kept.given != given || kept.made.elapsed() > SHELF_LIFE);
        Arc::clone(kept.get_or_insert_with(|| Arc::new(Groundwork::new(of_policy, given))))
    }

    /// For when a launch has shown that the host has changed.
    pub fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

impl Groundwork {
    fn new(of_policy: &Grants, given: Circumstances) -> Self {
        let mut etc = vec!["etc"];
        etc.extend((!given.namespaces).then_some("etc-confined"));
        etc.extend(given.host_network.then_some("etc-network"));
        let mut grants = of_policy.clone();
        grants.add_system(&etc);
        let filter = filter::compile(Arch::NATIVE, &SyscallPolicy::new(Arch::NATIVE, given));
        Self { grants, filter: filter.into(), given, made: Instant::now() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groundwork_serves_one_mode_and_not_for_long() {
        let (shelf, grants) = (Shelf::default(), Grants::default());
        let get = |namespaces| {
            shelf.get(&grants, Circumstances { namespaces, host_network: false, landlock_abi: 6 })
        };
        let (isolated, confined) = (get(true), get(false));
        assert_ne!(isolated.filter, confined.filter);
        assert!(confined.grants.governing("/etc/passwd".as_ref()).is_some());
        assert!(get(true).grants.governing("/etc/passwd".as_ref()).is_none());
        let earlier = get(true);
        std::thread::sleep(SHELF_LIFE + Duration::from_millis(1));
        assert!(!Arc::ptr_eq(&earlier, &get(true)));
    }
}
