//! What differs between processors.

pub use imp::*;

pub type Registers = libc::user_regs_struct;

fn zeroed() -> Registers {
    // SAFETY: the structure is all integers.
    unsafe { std::mem::zeroed() }
}

#[cfg(target_arch = "x86_64")]
mod imp {
    pub use framehop::x86_64::{CacheX86_64 as Cache, UnwinderX86_64 as Unwinder};
    use minidump_common::format::{CONTEXT_AMD64, ContextFlagsAmd64, ProcessorArchitecture};

    use super::Registers;
    use crate::sys::inspect::waits::modern_equivalent;

    pub const ARCHITECTURE: u16 = ProcessorArchitecture::PROCESSOR_ARCHITECTURE_AMD64 as u16;

    /// The instruction, stack and frame pointers.
    pub fn pointers(registers: &Registers) -> (u64, u64, u64) {
        (registers.rip, registers.rsp, registers.rbp)
    }

    pub fn from_pointers(rip: u64, rsp: u64, rbp: u64) -> Registers {
        Registers { rip, rsp, rbp, ..super::zeroed() }
    }

    pub fn for_unwinding(registers: &Registers) -> framehop::x86_64::UnwindRegsX86_64 {
        framehop::x86_64::UnwindRegsX86_64::new(registers.rip, registers.rsp, registers.rbp)
    }

    /// The registers that make a system call restart, if the pause would have failed it with EINTR. A signal
    /// handler that runs first still causes EINTR.
    pub fn resuming(registers: &Registers) -> Option<Registers> {
        const RESTART_UNLESS_HANDLED: i64 = -514;
        let resumes = match modern_equivalent(registers.orig_rax as libc::c_long) {
            // A restart would begin the timeout anew, and an event loop copes with EINTR better than with a
            // late timer.
            libc::SYS_epoll_pwait => registers.r10 as i32 <= 1000,
            libc::SYS_epoll_pwait2 => registers.r10 == 0,
            libc::SYS_rt_sigtimedwait => registers.rdx == 0,
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_accept4
            | libc::SYS_connect
            | libc::SYS_semop => true,
            _ => false,
        };
        (resumes && registers.rax as i64 == -i64::from(libc::EINTR))
            .then_some(Registers { rax: RESTART_UNLESS_HANDLED as u64, ..*registers })
    }

    pub fn context(r: &Registers, scrub: impl Fn(u64) -> u64) -> CONTEXT_AMD64 {
        let parts = ContextFlagsAmd64::CONTEXT_AMD64_CONTROL | ContextFlagsAmd64::CONTEXT_AMD64_INTEGER;
        let [rax, rbx, rcx, rdx, rsi, rdi, rbp] =
            [r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp].map(&scrub);
        let [r8, r9, r10, r11, r12, r13, r14, r15] =
            [r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15].map(&scrub);
        CONTEXT_AMD64 {
            context_flags: parts.bits(),
            cs: r.cs as u16,
            ss: r.ss as u16,
            eflags: r.eflags as u32,
            rip: r.rip,
            rsp: r.rsp,
            rax,
            rbx,
            rcx,
            rdx,
            rsi,
            rdi,
            rbp,
            r8,
            r9,
            r10,
            r11,
            r12,
            r13,
            r14,
            r15,
            ..Default::default()
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod imp {
    pub use framehop::aarch64::{CacheAarch64 as Cache, UnwinderAarch64 as Unwinder};
    use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};
    use minidump_common::format::{CONTEXT_ARM64, ContextFlagsArm64, ProcessorArchitecture};

    use super::Registers;

    pub const ARCHITECTURE: u16 = ProcessorArchitecture::PROCESSOR_ARCHITECTURE_ARM64 as u16;

    /// The instruction, stack and frame pointers.
    pub fn pointers(registers: &Registers) -> (u64, u64, u64) {
        (registers.pc, registers.sp, registers.regs[29])
    }

    pub fn from_pointers(pc: u64, sp: u64, frame: u64) -> Registers {
        let mut registers = Registers { pc, sp, ..super::zeroed() };
        registers.regs[29] = frame;
        registers
    }

    pub fn for_unwinding(r: &Registers) -> UnwindRegsAarch64 {
        UnwindRegsAarch64::new_with_ptr_auth_mask(PtrAuthMask(u64::MAX >> 16), r.regs[30], r.sp, r.regs[29])
    }

    /// On arm64 the kernel has settled a call's result, and lost its first argument, before a tracer sees the
    /// call.
    pub fn resuming(_: &Registers) -> Option<Registers> {
        None
    }

    pub fn context(r: &Registers, scrub: impl Fn(u64) -> u64) -> CONTEXT_ARM64 {
        let parts = ContextFlagsArm64::CONTEXT_ARM64_CONTROL | ContextFlagsArm64::CONTEXT_ARM64_INTEGER;
        CONTEXT_ARM64 {
            context_flags: parts.bits(),
            cpsr: r.pstate as u32,
            iregs: r.regs.map(scrub),
            sp: r.sp,
            pc: r.pc,
            ..Default::default()
        }
    }
}
