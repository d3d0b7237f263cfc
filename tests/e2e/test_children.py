"""A child is followed however it is started, and one that cannot be does not pass for clean."""

import os
import shutil
import sys

import pytest
from harness import DEFAULT_FLAGS, build, build_text, check, execute, need
from test_getting_in import LIBRARY, assert_entered

WAYS = "execve execv execvp execvpe execl execle fexecve syscall execveat posix_spawn system popen vfork closefrom"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture(scope="module")
def program():
    return build("fill.cu")


def spawner(flags=""):
    return build("spawner.c", f"-pthread {flags}", compiler="cc")


def unshare(*flags):
    command = [need("unshare"), "-r", *flags]
    if execute(*command, "true").status:
        pytest.skip("this system allows no such namespace")
    return command


def assert_escaped(result, says):
    assert (result.status, result.report["verdict"]) == (98, "incomplete"), result.stderr
    assert any(says in line for line in result.report["unchecked"]), result.stderr


@pytest.mark.parametrize("way", WAYS.split())
def test_way_of_starting(program, way):
    assert_entered(spawner(), way, program)


@pytest.mark.parametrize("way", ["execve", "execvp", "syscall", "execveat"])
def test_a_failed_exec_keeps_its_error(way):
    assert check(spawner(), way, "/no/such", "").stdout == "No such file or directory\n"


@pytest.mark.parametrize(
    "words",
    [
        "-i",
        "-i env -i sh -c $0\t$1",
        "-u LD_AUDIT",
        "LD_AUDIT=",
        "-u WARPCHECK_CHANNEL",
        "-u WARPCHECK_RUNTIME -u WARPCHECK_LIBRARIES",
        "-i " + " ".join(f"V{number}=1" for number in range(2000)),
    ],
    ids=lambda words: words[:30],
)
def test_changed_environment(program, words):
    assert_entered("env", *words.split(" "), program)


def test_python_gives_its_own_environment(program):
    assert_entered(sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:], env={})", program)


def test_a_child_keeps_the_variables_and_auditors_that_it_was_given():
    auditor = build_text("unsigned la_version(unsigned v) { return v; }", "-shared", file="a.c", compiler="cc")
    shown = dict(line.split("=", 1) for line in check("env", "-i", "A=1", f"LD_AUDIT={auditor}", "env").stdout.split())
    assert shown["A"] == "1" and shown["LD_AUDIT"].endswith(f"/audit.so:{auditor}") and "PATH" not in shown


def test_environment_cleared_before_cuda_is_loaded():
    script = "import ctypes, sys; ctypes.CDLL(None).clearenv(); ctypes.CDLL(sys.argv[1]).overflow(int(sys.argv[2]))"
    assert_entered(sys.executable, "-c", script, build("fill.cu", LIBRARY, name="libfill.so"))


@pytest.mark.parametrize("flags", ["-n", "-n -p -f", "-m"])
def test_another_namespace(program, tmp_path, flags):
    hide = 'mount -t tmpfs none "$TMPDIR" && ' if flags == "-m" else ""
    command = [*unshare(*flags.split()), "sh", "-c", hide + "env -i $0 $1", program]
    assert_entered(*command, env={"TMPDIR": str(tmp_path)} if len(str(tmp_path)) <= 64 else {"TMPDIR": "/var/tmp"})
    assert not list(tmp_path.iterdir())


def test_a_child_that_can_reach_neither_socket(program):
    script = 'mount -t tmpfs none "$TMPDIR"; $0 1; true'
    result = check(*unshare("-n", "-m"), "sh", "-c", script, program, env={"TMPDIR": "/var/tmp"})
    assert_escaped(result, "cannot reach the launcher")


@pytest.mark.parametrize(("child", "status"), [("$0 1", 98), ("/bin/true", 0)])
def test_a_child_that_cannot_see_our_files(program, child, status):
    script = f'mount -t tmpfs none "$WARPCHECK_LIBRARIES"; env -i {child}; true'
    assert check(*unshare("-m"), "sh", "-c", script, program).status == status


def test_static_child_counts_only_if_it_uses_cuda(program):
    static = build("fill.cu", f"{DEFAULT_FLAGS} -Xcompiler -static")
    assert_escaped(check("sh", "-c", "$0 0; $1 1; true", program, static), "statically linked")
    result = check("sh", "-c", "$0 0; $1 execv /bin/cat $0 >&-; ldd $0", program, spawner("-static"))
    assert (result.status, result.report["verdict"], result.report["unchecked"]) == (0, "clean", [])


def test_a_static_go_between_loses_its_child_only_with_the_environment(program):
    assert_escaped(check("sh", "-c", "$0 execve $1 1; true", spawner("-static"), program), "followed through")
    source = "#include <unistd.h>\nint main(int count, char **words) { execv(words[1], words + 1); }"
    assert_entered("sh", "-c", "$0 $1 $2", build_text(source, "-static", file="a.c", compiler="cc"), program)


def test_a_static_tool_that_does_not_run_its_operand_is_no_escape(program, tmp_path):
    source = "#include <unistd.h>\nint main(int count, char **words) { return access(words[1], R_OK); }"
    tool = build_text(source, "-static", file="a.c", compiler="cc")
    copy = shutil.copy(program, tmp_path)
    result = check("sh", "-c", "$0 0; $1 $2; $1 $2", program, tool, copy)
    assert (result.status, result.report["verdict"], result.report["unchecked"]) == (0, "clean", [])


def test_a_32_bit_child_starts_quietly_unless_it_may_start_others(program):
    source = 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(0)); }'
    leaf = build_text(source, "-m32 -nostdlib -pie -fPIE", file="a.c", compiler="cc")
    if execute("sh", "-c", leaf).status:
        pytest.skip("this system runs no 32-bit programs")
    result = check("sh", "-c", "$0 && $1 0", leaf, program)
    assert (result.status, result.report["verdict"]) == (0, "clean") and "ELF class" not in result.stderr
    source = """void execv(void) {}
    __asm__(".globl _start; _start: pop %eax; lea 4(%esp), %ecx; mov (%ecx), %ebx; lea 4(%esp,%eax,4), %edx;"
            "mov $11, %eax; int $0x80");"""
    starter = build_text(source, "-m32 -nostdlib -pie -fPIE -rdynamic", file="a.c", compiler="cc")
    assert check("sh", "-c", "$0 $1 1", starter, program).kinds == ["out-of-bounds"]


def test_a_bare_system_call_is_noticed():
    sleeper = build_text("#include <unistd.h>\nint main() { cudaFree(0); usleep(600000); }")
    assert_escaped(check(spawner(), "bare", sleeper), "out of our sight")
    assert check(spawner(), "bare", "/bin/sleep", "0.2").status == 0


@as_root
@pytest.mark.parametrize(("name", "status"), [("fill", 98), ("true", 0)])
def test_set_id_child_counts_only_if_it_uses_cuda(program, tmp_path, name, status):
    copy = shutil.copy(program if name == "fill" else "/bin/true", tmp_path)
    os.chown(copy, 0, 65534)
    os.chmod(copy, 0o2755)
    if os.statvfs(copy).f_flag & os.ST_NOSUID:
        pytest.skip("this folder ignores set-group-ID")
    assert check("sh", "-c", "$0 0; true", copy).status == status


@as_root
def test_a_child_of_another_user_is_followed_or_listed(program):
    user = [need("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    if execute(*user, "test", "-x", program).status:
        pytest.skip("other users cannot read the build")
    assert_entered(*user, "env", "-i", program)


@as_root
def test_a_later_run_of_the_same_file_does_not_excuse_one_that_was_not_entered(program, tmp_path):
    copy = shutil.copy(program, tmp_path)
    os.chown(copy, 0, 65534)
    os.chmod(copy, 0o2755)
    if os.statvfs(copy).f_flag & os.ST_NOSUID:
        pytest.skip("this folder ignores set-group-ID")
    assert_escaped(check("sh", "-c", "$0 0; chmod g-s $0; $0 0", copy), "could not be checked")
