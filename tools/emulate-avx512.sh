#!/usr/bin/env bash
# Usage: tools/emulate-avx512.sh TEST_BINARY [args...]
#    or: CGO_ENABLED=0 go test -exec "$PWD/tools/emulate-avx512.sh" PACKAGE
#
# Runs a static linux/amd64 binary on an emulated Skylake-X (AVX-512 F, DQ, VL,
# BW), so that the AVX-512 kernels can be tested on hosts that lack it. QEMU and
# valgrind do not emulate AVX-512; Bochs does, but only as a whole PC, so this
# boots a Debian kernel, cached under .tools/, with the binary in its initramfs.
#
# The guest has one core, 1 GiB, no network, and a copy of ./testdata if there is
# one; it sees no other host file or variable. The binary's stdout and stderr
# both arrive on stdout. Exits with the binary's status, 124 after
# EMULATE_TIMEOUT seconds (default 900), or 125 if the emulation itself failed.
set -Eeuo pipefail
trap 'exit 125' ERR

die() {
	echo "emulate-avx512: $1" >&2
	exit "${2:-125}"
}

[[ -f ${1:-} ]] || die "usage: $0 TEST_BINARY [args...]"
limit=${EMULATE_TIMEOUT:-900}
[[ $limit =~ ^[1-9][0-9]*$ ]] || die "EMULATE_TIMEOUT must be a positive number of seconds"
packages=(bochs bochs-term bochsbios vgabios busybox-static syslinux mtools)
[[ $(dpkg-query -Wf '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed) == "${#packages[@]}" ]] ||
	die "missing programs; run: sudo apt-get install -y --no-install-recommends ${packages[*]}"
if ldd "$1" &>/dev/null; then die "$1 is dynamically linked; build it with CGO_ENABLED=0"; fi

cache=$(dirname "$(realpath "$0")")/../.tools/emulate-avx512
work=$(mktemp -d)
# SIGALRM makes timeout(1) expire at once, and so kill the emulator.
trap 'jobs -pr | xargs -r kill -ALRM 2>/dev/null || true; wait 2>/dev/null; rm -rf "$work"' EXIT

mkdir -p "$work"/root/{bin,dev,proc,sys,tmp,test}
install "$1" "$work/root/bin/binary"
shift
if [[ -d testdata ]]; then cp -rL --no-preserve=mode testdata "$work/root/test/"; fi
cd "$work"

if [[ ! -f $cache/vmlinuz ]]; then
	# The cloud kernel has few drivers to probe and is LZ4-compressed: it boots fastest.
	image=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ {print $2; exit}') || true
	apt-get -qq download "${image:-linux-image-cloud-amd64}" >apt.log 2>&1 ||
		die "cannot download a kernel (try apt-get update): $(<apt.log)"
	mkdir -p "$cache"
	dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$cache/vmlinuz.$$"
	mv "$cache/vmlinuz.$$" "$cache/vmlinuz"
fi

# ttyS0 carries the kernel's messages and the verdict, ttyS1 the binary's output.
cp /bin/busybox root/bin/
for arg; do printf "'%s' " "${arg//\'/\'\\\'\'}"; done >root/args
cat >root/init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
finish() {
	echo "verdict: $1"
	stty -F /dev/ttyS0 sane # Waits for the port to drain.
	poweroff -f
}
# Linux drops these flags unless it also enabled the ZMM state for user space.
for flag in avx512f avx512dq avx512vl avx512bw; do
	grep -qw $flag /proc/cpuinfo || finish "the guest lacks $flag"
done
exec 3>/dev/ttyS1
stty -F /dev/ttyS1 115200 raw -echo
eval "set -- $(cat /args)"
cd /test
HOME=/tmp /bin/binary "$@" </dev/null >&3 2>&3 3>&-
status=$?
stty -F /dev/ttyS1 raw
finish "exit $status"
END
chmod +x root/init
(cd root && find . | busybox cpio -o -H newc 2>/dev/null) >initrd

# Bochs misreports the compacted XSAVE size, on which Linux would turn off all of AVX.
# A panic reboots by triple fault, which ends the emulator. The TSC ticks at the
# "ips" rate below, not at the 3.5 GHz that the processor claims.
cat >syslinux.cfg <<'END'
default linux
label linux
kernel vmlinuz
append initrd=initrd console=ttyS0,115200 quiet panic=-1 reboot=triple clearcpuid=xsaves,xsavec mitigations=off nokaslr tsc_early_khz=100000 cryptomgr.notests
END
# A cylinder of 16 heads and 63 sectors holds 504 KiB.
cylinders=$((($(stat -c %s initrd) + $(stat -c %s "$cache/vmlinuz")) / (500 * 1024) + 16))
truncate -s $((cylinders * 504))K disk
mformat -i disk -t $cylinders -h 16 -s 63 ::
mcopy -i disk "$cache/vmlinuz" initrd syslinux.cfg ::
syslinux --install disk

# Debian builds no "nogui" display; "term" opens a pty of its own and no socket.
cat >bochsrc <<END
display_library: term
cpu: model=corei7_skylake_x, ips=100000000, reset_on_triple_fault=0
memory: guest=1024, host=1024
clock: sync=none, time0=utc
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
ata0-master: type=disk, path=disk, cylinders=$cylinders, heads=16, spt=63
boot: disk
com1: enabled=1, mode=file, dev=console
com2: enabled=1, mode=file, dev=output
sound: driver=dummy
speaker: enabled=0
info: action=ignore
error: action=ignore
panic: action=fatal
END
touch console output
# Debian's Bochs starts in its debugger, and ignores SIGTERM.
printf 'continue\nquit\n' >commands
TERM=vt100 timeout --foreground -s KILL "$limit" bochs -f bochsrc -rc commands </dev/null >bochs.log 2>&1 &
emulator=$!
tail -c +1 -f -s 0.1 --pid=$emulator output &
ended=0
wait $emulator 2>/dev/null || ended=$?
wait

verdict=$(tr -d '\r' <console | sed -n 's/^verdict: //p')
[[ $verdict != exit* ]] || exit "${verdict#exit }"
{ tail -n 8 bochs.log; cat console; } >&2
((ended != 124 && ended != 137)) || die "timed out after $limit s" 124
die "${verdict:-the guest crashed}"
