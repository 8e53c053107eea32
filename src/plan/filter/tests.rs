//! The filter gives the policy's answer for every call, on both architectures.

use proptest::prelude::*;

use super::super::syscalls::UNKNOWN;
use super::*;
use crate::plan::syscalls::Circumstances;
use crate::text::list_section;

const ARCHES: [Arch; 2] = [Arch::X86_64, Arch::Aarch64];
const X32: u32 = 0x4000_0000;

/// Runs a filter as the kernel would.
fn evaluate(program: &[Instruction], arch: u32, number: u32, arguments: [u64; 6]) -> u32 {
    let halves = arguments.iter().flat_map(|&argument| [argument as u32, (argument >> 32) as u32]);
    let data: Vec<_> = [number, arch, 0, 0].into_iter().chain(halves).collect();
    let (mut at, mut register) = (0, 0);
    loop {
        let Instruction { code, jump_if_true, jump_if_false, operand } = program[at];
        let branch = |holds| usize::from(if holds { jump_if_true } else { jump_if_false });
        at += 1;
        match code {
            0x20 => register = data[operand as usize / 4],
            0x54 => register &= operand,
            0x05 => at += operand as usize,
            0x15 => at += branch(register == operand),
            0x25 => at += branch(register > operand),
            0x35 => at += branch(register >= operand),
            0x06 => return operand,
            other => panic!("unknown instruction {other:#x}"),
        }
    }
}

fn every_circumstance() -> impl Iterator<Item = Circumstances> {
    let given = |bits: u32| Circumstances {
        namespaces: bits & 1 != 0,
        host_network: bits & 2 != 0,
        landlock_abi: 1 + bits / 4,
    };
    (0..40).map(given)
}

#[test]
fn every_number_gets_the_policys_answer() {
    for (arch, given) in
        ARCHES.into_iter().flat_map(|arch| every_circumstance().map(move |given| (arch, given)))
    {
        let policy = SyscallPolicy::new(arch, given);
        let program = compile(arch, &policy);
        for number in (0..1024).chain(X32..X32 + 600).chain([u32::MAX]) {
            let answered = evaluate(&program, arch.audit_number(), number, [0; 6]);
            assert_eq!(
                answered,
                answer(policy.action(number, &[0; 6])).operand,
                "{arch:?} {given:?} {number}"
            );
            assert!(number < X32 || answered == answer(UNKNOWN).operand);
        }
        let i386 = 0x4000_0003;
        assert_eq!(evaluate(&program, i386, 1, [0; 6]), libc::SECCOMP_RET_KILL_PROCESS);
    }
}

/// seccompiler builds the plain allowlist from the same names, and shares no code with ours.
#[test]
fn nothing_is_allowed_that_a_reference_filter_refuses() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
    let list = include_str!("../../../policies/syscalls.list");
    for (arch, target) in ARCHES.into_iter().zip([TargetArch::x86_64, TargetArch::aarch64]) {
        let names = ["allow", "ipc"].into_iter().flat_map(|section| list_section(list, section));
        let rules =
            names.filter_map(|name| Some((i64::from(arch.number(name)?), Vec::new()))).collect();
        let reference =
            SeccompFilter::new(rules, SeccompAction::KillThread, SeccompAction::Allow, target);
        let reference: Vec<_> = BpfProgram::try_from(reference.unwrap())
            .unwrap()
            .iter()
            .map(|op| Instruction {
                code: op.code,
                jump_if_true: op.jt,
                jump_if_false: op.jf,
                operand: op.k,
            })
            .collect();
        let ours = compile(
            arch,
            &SyscallPolicy::new(
                arch,
                Circumstances { namespaces: true, host_network: false, landlock_abi: 10 },
            ),
        );
        let allows = |program, number| {
            evaluate(program, arch.audit_number(), number, [0; 6]) == libc::SECCOMP_RET_ALLOW
        };
        let differing: Vec<_> = (0..1024)
            .filter(|&number| allows(&ours, number) != allows(&reference, number))
            .collect();
        assert_eq!(differing, ["socket", "socketpair"].map(|name| arch.number(name).unwrap()));
    }
}

#[test]
fn every_listed_name_is_a_system_call_and_is_listed_once() {
    let list = include_str!("../../../policies/syscalls.list");
    let mut seen = std::collections::HashSet::new();
    for name in
        ["allow", "ipc", "refuse"].into_iter().flat_map(|section| list_section(list, section))
    {
        assert!(
            ARCHES.iter().any(|arch| arch.number(name).is_some()) && seen.insert(name),
            "{name}"
        );
    }
}

#[test]
fn high_bits_do_not_disguise_an_argument() {
    for (arch, given) in ARCHES.into_iter().zip(every_circumstance()) {
        let program = compile(arch, &SyscallPolicy::new(arch, given));
        let call = |name, first: u64, second: u64| {
            evaluate(
                &program,
                arch.audit_number(),
                arch.number(name).unwrap(),
                [first | 1 << 40, second | 1 << 40, 0, 0, 0, 0],
            )
        };
        assert_eq!(call("ioctl", 0, libc::TIOCGWINSZ), libc::SECCOMP_RET_ALLOW);
        for refused in [
            call("ioctl", 0, libc::TIOCSTI),
            call("clone", libc::CLONE_NEWUSER as u64, 0),
            call("socket", libc::AF_VSOCK as u64, 1),
        ] {
            assert_eq!(refused & libc::SECCOMP_RET_ACTION_FULL, libc::SECCOMP_RET_ERRNO);
        }
    }
}

proptest! {
    #![proptest_config(crate::text::seeded_cases())]

    /// Arguments start from a case of the policy, since random ones would match none.
    #[test]
    fn any_arguments_get_the_policys_answer(choice: (usize, usize, usize), noise: [u64; 6], keeps: [bool; 6]) {
        let arch = ARCHES[choice.0 % 2];
        let policy = SyscallPolicy::new(arch, every_circumstance().nth(choice.1 % 40).unwrap());
        let program = compile(arch, &policy);
        for (number, verdict) in policy.each().filter(|(_, verdict)| !verdict.cases.is_empty()) {
            let mut arguments = noise;
            for test in &verdict.cases[choice.2 % verdict.cases.len()] {
                let at = test.argument as usize;
                if keeps[at] || keeps[5] {
                    arguments[at] = arguments[at] & !u64::from(test.mask) | u64::from(test.value);
                }
            }
            let answered = evaluate(&program, arch.audit_number(), number, arguments);
            prop_assert_eq!(answered, answer(policy.action(number, &arguments)).operand);
        }
    }
}
