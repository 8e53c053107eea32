//! Compiles a system call policy to BPF.
//!
//! The kernel runs a new filter once for each call number, to fill its cache. A search tree over
//! ranges of numbers makes that some twenty times faster than a chain of comparisons.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

use super::syscalls::{Action, Arch, SyscallPolicy, Test, Verdict};
use crate::sys::confine::Instruction;

// Offsets in `seccomp_data`, on a little-endian machine.
const NUMBER_AT: u32 = 0;
const ARCH_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

pub(super) fn compile(arch: Arch, policy: &SyscallPolicy) -> Vec<Instruction> {
    // Another architecture numbers its calls differently. The numbers of x32 lie above all of
    // ours, in the last range, which is unlisted.
    let mut program = vec![
        load(ARCH_AT),
        jump(BPF_JEQ, arch.audit_number(), 1, 0),
        statement(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER_AT),
    ];
    program.extend(tree(&ranges(policy)));
    program
}

/// Each range by its first number. Together they cover every number.
fn ranges(policy: &SyscallPolicy) -> Vec<(u32, &Verdict)> {
    let mut ranges: Vec<(u32, &Verdict)> = Vec::new();
    for (number, verdict) in policy.each() {
        if ranges.last().is_none_or(|(_, earlier)| *earlier != verdict) {
            ranges.push((number, verdict));
        }
    }
    ranges
}

fn tree(ranges: &[(u32, &Verdict)]) -> Vec<Instruction> {
    if let [(_, verdict)] = ranges {
        return leaf(verdict);
    }
    let (below, above) = ranges.split_at(ranges.len() / 2);
    let (border, below) = (above[0].0, tree(below));
    let mut program = match u8::try_from(below.len()) {
        Ok(distance) => vec![jump(BPF_JGE, border, distance, 0)],
        Err(_) => {
            vec![jump(BPF_JGE, border, 0, 1), statement(BPF_JMP | BPF_JA, below.len() as u32)]
        }
    };
    program.extend(below);
    program.extend(tree(above));
    program
}

fn leaf(verdict: &Verdict) -> Vec<Instruction> {
    let cases = verdict.cases.iter().flat_map(|tests| case(tests, verdict.matched));
    cases.chain([answer(verdict.otherwise)]).collect()
}

/// Answers if every test holds, and otherwise goes on after itself.
fn case(tests: &[Test], action: Action) -> Vec<Instruction> {
    let Some((test, others)) = tests.split_first() else { return vec![answer(action)] };
    let rest = case(others, action);
    let mut program = vec![load(ARGUMENTS_AT + 8 * test.argument)];
    if test.mask != u32::MAX {
        program.push(statement(BPF_ALU | BPF_AND, test.mask));
    }
    program.push(jump(BPF_JEQ, test.value, 0, rest.len() as u8));
    program.extend(rest);
    program
}

fn answer(action: Action) -> Instruction {
    match action {
        Action::Allow => statement(BPF_RET, libc::SECCOMP_RET_ALLOW),
        Action::Fail(errno) => statement(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32),
    }
}

fn load(offset: u32) -> Instruction {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(comparison: u32, operand: u32, jump_if_true: u8, jump_if_false: u8) -> Instruction {
    Instruction { jump_if_true, jump_if_false, ..statement(BPF_JMP | comparison, operand) }
}

fn statement(code: u32, operand: u32) -> Instruction {
    Instruction { code: code as u16, jump_if_true: 0, jump_if_false: 0, operand }
}

#[cfg(test)]
mod tests;
