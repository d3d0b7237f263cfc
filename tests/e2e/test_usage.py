"""The command line, and what is made from its tables."""

import re
import shutil
import sys

import pytest
from harness import BUILD, ROOT, check, execute, need, warpcheck


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("--chekcs race true", "did you mean '--checks'?"),
        ("-json x true", "did you mean '--json'?"),
        ("--suppress x true", "did you mean '--suppressions'?"),
        ("--checks memory,rase true", "did you mean 'race'?"),
        ("--checks everything true", "choose from memory, api"),
        ("--device sm90 true", "did you mean 'sm_90'?"),
        ("--jobs 0 true", "from 1 to 1024"),
        ("--seed -1 true", "whole number"),
        ("--seed 99999999999999999999 true", "whole number"),
        ("--error-exitcode 256 true", "from 0 to 255"),
        ("--json --strict true", "--json needs a value"),
        ("--strict=yes true", "takes no value"),
        ("--capture blur true", "go together"),
        ("--capture blur:0 --capture-to x true", "whole number from 1"),
        ("--kernel-name regex=( true", "bad value"),
        ("--host true", "does not go with 'warpcheck run'"),
        ("--json /no/such/folder/x echo ran", "cannot write /no/such/folder/x"),
        ("--json x%q{NO_SUCH_VARIABLE} echo ran", "NO_SUCH_VARIABLE, which is not set"),
        ("--source-root missing echo ran", "cannot use missing as the source root"),
        ("--json x --html x echo ran", "another report goes there"),
        ("", "usage: warpcheck run"),
        ("completions bsh", "did you mean 'bash'?"),
    ],
)
def test_bad_usage(arguments, says, tmp_path):
    result = warpcheck(*arguments.split(), cwd=tmp_path)
    assert (result.status, result.stdout) == (125, "")
    assert says in result.stderr


def test_programs_that_cannot_run(tmp_path):
    for name, content, mode in [("plain", b"true\n", 0o644), ("windows", b"MZ" + bytes(99), 0o755)]:
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(mode)
    shutil.copy("/bin/true", tmp_path / "here")
    for name, status, says in [
        ("./missing", 127, "not found"),
        ("here", 127, "did you mean ./here?"),
        ("reprot", 127, "did you mean 'warpcheck report'"),
        ("./plain", 126, "Permission denied"),
        ("./windows", 126, "not a program for x86-64 Linux"),
        ("/", 126, "Is a directory"),
    ]:
        result = check(name, cwd=tmp_path)
        assert (result.status, result.report["verdict"]) == (status, "incomplete") and says in result.stderr


def test_forgotten_file_name_does_not_overwrite_the_program(tmp_path):
    program = shutil.copy("/bin/true", tmp_path)
    assert warpcheck("--json", program, "true").status == 125
    assert execute(program).status == 0


def options_in_help():
    return re.findall(r"^  (--?[a-z-]+)", warpcheck("--help").stdout, re.M)


def test_version():
    assert re.fullmatch(r"warpcheck \d+\.\d+\.\d+\n", warpcheck("--version").stdout)


def test_man_page_and_manual_list_every_option():
    page = execute(need("man"), "--warnings", "-l", BUILD / "share/man/man1/warpcheck.1", env={"LC_ALL": "C"})
    usage = (ROOT / "docs/reference/usage.md").read_text()
    assert page.stderr == "" and len(options_in_help()) > 20
    assert [option for option in options_in_help() if option not in page.stdout or f"`{option}" not in usage] == []


def test_the_plot_shows_the_manuals_figures():
    assert (
        execute(sys.executable, ROOT / "bench/plot.py").stdout == (ROOT / "docs/reference/performance.svg").read_text()
    )


def test_bash_completes():
    script = 'source "$0"; COMP_WORDS=(warpcheck "$@"); COMP_CWORD=$#; _warpcheck; echo "${COMPREPLY[@]}"'
    file = BUILD / "share/bash-completion/completions/warpcheck"
    for typed, offered in [("--sar", "--sarif"), ("--tool r", "racecheck"), ("--device g", "gpu"), ("repo", "report")]:
        assert execute("bash", "-c", script, file, *typed.split()).stdout == f"{offered}\n"


def test_fish_completes(tmp_path):
    script = f"source '{BUILD}/share/fish/vendor_completions.d/warpcheck.fish'; complete -C 'warpcheck --tool ra'"
    assert execute(need("fish"), "--no-config", "-c", script, env={"HOME": str(tmp_path)}).stdout.startswith(
        "racecheck"
    )


def test_zsh_completes():
    script = """
        zmodload zsh/zpty; zpty shell zsh -f -i
        zpty -w shell "fpath=('$0' \\$fpath); autoload compinit; compinit -u -D; warpcheck() { echo GOT:\\$2; }"
        zpty -w shell $'warpcheck --tool ra\\t'
        zpty -r shell shown '*GOT:r*'$'\\n'; print -r -- $shown
    """
    assert "GOT:racecheck" in execute(need("zsh"), "-fc", script, BUILD / "share/zsh/vendor-completions").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["./blur.cu"], 126, "is source code; build it"),
        (["blur.cu"], 127, "is source code; build it"),
        (["--json", "blur.cu", "true"], 125, "is a file name missing"),
        (["help"], 127, "'warpcheck --help'"),
        (["--gen-suppressions", "known.supp", "true"], 127, "--gen-suppressions=FILE"),
        (["--device", "RTX 3O60", "true"], 125, "did you mean 'GeForce RTX 3060' (sm_86)?"),
        (["--device", "86", "true"], 125, "did you mean sm_86"),
        (["explain", "CUDA error: an illegal memory access was encountered"], 0, "cudaErrorIllegalAddress"),
        (["explain", "no kernel image"], 0, "cudaErrorNoKernelImageForDevice"),
    ],
)
def test_first_tries_are_answered(arguments, status, words, tmp_path):
    (tmp_path / "blur.cu").write_text("int main() {}\n")
    result = warpcheck(*arguments, cwd=tmp_path)
    assert result.status == status and words in result.stdout + result.stderr
    assert (tmp_path / "blur.cu").read_text() == "int main() {}\n"
