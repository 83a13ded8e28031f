# _start calls main, which calls the rest, directly or through the pointer `hook`.
.macro function name
  .type \name, @function
  .p2align 4
\name:
  .cfi_startproc
.endm
.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm

  .text
  .globl _start
function _start
  .cfi_undefined rip
  call main
  hlt
end _start

# Its frame is three words and the return address.
function main
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  call protect
  call with_frame_pointer
  call *hook(%rip)
  call without_unwind_data
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  ret
end main

function with_frame_pointer
  push %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_offset rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  call protect
  leave
  .cfi_def_cfa rsp, 8
  ret
end with_frame_pointer

# The only function whose address is taken.
function callback
  call protect
  ret
end callback

  .type without_unwind_data, @function
  .p2align 4
without_unwind_data:
  push %rbx
  call protect
  pop %rbx
  ret
  .size without_unwind_data, . - without_unwind_data

# mprotect(rdi, rsi, PROT_READ)
function protect
  mov $1, %edx
  mov $10, %eax
  syscall
  ret
end protect

# execve, which nothing calls.
function unreachable
  mov $59, %eax
  syscall
  ret
end unreachable

function restorer
  mov $15, %rax
  syscall
end restorer

  .section .rodata
  .asciz "/bin/true"

  .data
hook:
  .quad callback
