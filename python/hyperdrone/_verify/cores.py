"""The processor cores that an export can run on, and the programs that each needs."""

import os
import shutil
import subprocess
from dataclasses import dataclass

from .._errors import Error


class ToolchainError(Error, RuntimeError):
    """A compiler or an emulator is not installed."""


@dataclass(frozen=True, kw_only=True)
class Core:
    name: str
    chips: str
    compiler: tuple[str, ...]
    packages: str
    """The Debian packages that provide its programs."""
    tools: tuple[str, ...] = ()
    """What it needs besides the compiler and the emulator."""
    features: str = ""
    """For Xtensa, the target features to pass to llc."""
    link: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()
    """The command that runs firmware.elf."""
    ticks_per_instruction: float | None = None
    """How fast the emulated board's counter runs. Above 2, rounding gives the exact count."""

    @property
    def install(self) -> str:
        return f"apt-get install --no-install-recommends {self.packages}"

    def missing(self) -> list[str]:
        """Return the required programs and libraries that are not installed."""
        programs = (self.compiler[0], *self.tools, *self.emulator[:1])
        absent = [program for program in programs if not shutil.which(program)]
        if _PICOLIBC in self.compiler and self.compiler[0] not in absent:
            probe = subprocess.run([*self.compiler, "-E", "-xc", os.devnull], capture_output=True)
            absent += ["picolibc"] if probe.returncode else []
        return absent

    def require(self) -> None:
        if absent := self.missing():
            raise ToolchainError(f"running on {self.name} needs {', '.join(absent)}; install: {self.install}")


_PICOLIBC = "--specs=picolibc.specs"
_NO_DEVICES = ("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none")
_SEMIHOSTED = (*_NO_DEVICES, "-semihosting-config", "enable=on,target=native")
_XTENSA_COMPILER = ("clang-22", "--target=xtensa", "-ffreestanding", "-fomit-frame-pointer", "-nostdlibinc")
_XTENSA_TOOLS = ("llc-22", "llvm-mc-22", "xtensa-lx106-elf-ld")
_XTENSA_PACKAGES = "clang-22 llvm-22 binutils-xtensa-lx106"


def _memory(flash: int, ram: int, size: int) -> tuple[str, ...]:
    symbols = {"flash": flash, "flash_size": size, "ram": ram, "ram_size": size, "stack_size": 0x4000}
    layout = (f"-Wl,--defsym=__{name}={value:#x}" for name, value in symbols.items())
    return ("--oslib=semihost", "--crt0=semihost", *layout)


def _riscv(name: str, chips: str, abi: str, cpu: str) -> Core:
    return Core(
        name=name,
        chips=chips,
        compiler=("riscv64-unknown-elf-gcc", f"-march={name}", f"-mabi={abi}", _PICOLIBC),
        packages="gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-system-misc",
        link=_memory(0x80000000, 0x83C00000, 0x3C00000),
        emulator=(
            *("qemu-system-riscv32", "-M", "virt", "-cpu", cpu, "-bios", "none", *_SEMIHOSTED),
            *("-icount", "shift=0", "-kernel", "firmware.elf"),
        ),
        ticks_per_instruction=1,
    )


def _cortex(name: str, chips: str, cpu: str, fpu: str, board: str) -> Core:
    return Core(
        name=name,
        chips=chips,
        compiler=(
            *("arm-none-eabi-gcc", f"-mcpu={cpu}", "-mthumb"),
            *("-mfloat-abi=hard", f"-mfpu={fpu}", _PICOLIBC),
        ),
        packages="gcc-arm-none-eabi picolibc-arm-none-eabi qemu-system-arm",
        link=_memory(0, 0x20000000, 0x400000),
        emulator=(
            *("qemu-system-arm", "-M", board, *_SEMIHOSTED),
            *("-icount", "shift=7", "-kernel", "firmware.elf"),
        ),
        ticks_per_instruction=128 / 40,  # 2⁷ ns an instruction, at 25 MHz
    )


CORES = {
    core.name: core
    for core in (
        Core(name="host", chips="this PC", compiler=("cc",), packages="gcc libc6-dev"),
        Core(
            name="xtensa",
            chips="ESP32, S3",
            compiler=_XTENSA_COMPILER,
            tools=_XTENSA_TOOLS,
            packages=f"{_XTENSA_PACKAGES} qemu-system-misc",
            features="-windowed",
            emulator=(
                *("qemu-system-xtensa", "-M", "sim", "-cpu", "de233_fpu", *_SEMIHOSTED),
                *("-icount", "shift=6", "-device", "loader,file=firmware.elf,cpu-num=0"),
            ),
            ticks_per_instruction=64 / 25,  # 2⁶ ns an instruction, at 40 MHz
        ),
        _riscv("rv32imc", "ESP32-C3, C6", "ilp32", "rv32,d=false,f=false"),
        _riscv("rv32imafc", "ESP32-P4", "ilp32f", "rv32,d=false"),
        _cortex("cortex-m4f", "Crazyflie's STM32F4", "cortex-m4", "fpv4-sp-d16", "mps2-an386"),
        _cortex("cortex-m7", "PX4's STM32F7, H7", "cortex-m7", "fpv5-d16", "mps2-an500"),
        # QEMU's user mode spills the register windows itself, but has no counter and no exception handlers.
        Core(
            name="xtensa-windowed",
            chips="ESP32, S3 with ESP-IDF's calling convention",
            compiler=_XTENSA_COMPILER,
            tools=_XTENSA_TOOLS,
            packages=f"{_XTENSA_PACKAGES} qemu-user",
            features="+windowed,-mul32high",
            emulator=("qemu-xtensa", "-cpu", "de233_fpu", "firmware.elf"),
        ),
    )
}

CHIP_CORES = ("xtensa", "rv32imc", "rv32imafc", "cortex-m4f")
"""One for each instruction set. These count instructions and measure the stack, as cortex-m7 does."""

TARGET_CORES = {
    "esp32": "xtensa",
    "esp32s2": "xtensa",
    "esp32s3": "xtensa",
    "esp32c3": "rv32imc",
    "esp32c6": "rv32imc",
    "esp32p4": "rv32imafc",
    "cortex-m4f": "cortex-m4f",
    "cortex-m7": "cortex-m7",
}
