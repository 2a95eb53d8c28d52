// Stacks that take turns on one thread. swapcontext would make a system call at every switch.
#pragma once

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstdlib>

// Saves the caller's stack pointer in *from and resumes the stack `to`.
extern "C" void emulatorSwitch(void **from, void *to);

asm(R"(
  .pushsection .text
  .hidden emulatorSwitch
  .globl emulatorSwitch
emulatorSwitch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace emulator {

class Stack {
  public:
    // Returns a stack pointer that enters `body`, which must not return. The stack's contents are discarded.
    void *start(void (*body)(), unsigned number) {
        if (base) {
            ASAN_UNPOISON_MEMORY_REGION(base, size);
        } else {
            base = static_cast<char *>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
            if (base == MAP_FAILED || mprotect(base, guard, PROT_NONE)) std::abort();
        }
        // Staggered, or the tops of all stacks would compete for the same cache sets.
        void **top = reinterpret_cast<void **>(base + size - number % 128 * 448);
        top[-1] = nullptr;
        top[-2] = reinterpret_cast<void *>(body);
        return top - 2 - savedRegisters;
    }

  private:
    static constexpr size_t size = 256 << 10, guard = 4096, savedRegisters = 6;
    char *base = nullptr;
};

}  // namespace emulator
