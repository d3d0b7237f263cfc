"""`inspect`, `explain` and `devices`, which run no program."""

import json
import re
import struct

import pytest
from harness import ROOT, build, build_text, check, execute, warpcheck

KERNEL = "__global__ void shade(char level, double *out) { *out = level; }\nint main() { shade<<<1, 1>>>(1, 0); }\n"


def ptx(target="sm_50", bits=64, parameter="u64", body=""):
    return (
        f".version 6.0\n.target {target}\n.address_size {bits}\n"
        f".visible .entry mark(.param .{parameter} value) {{ .reg .u32 r; {body} ret; }}\n"
    )


def inspect(path, *options):
    return check(*options, path, command="inspect")


@pytest.fixture(scope="module")
def fatbin():
    return build_text(KERNEL, "-fatbin -lineinfo -arch=sm_80").read_bytes()


def test_program_lists_code_kernels_and_cards():
    program = build_text(KERNEL, "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=compute_90")
    result = inspect(program)
    assert (result.status, result.report["host_bits"]) == (0, 64)
    (module,) = result.report["modules"]
    assert [(code["kind"], code["architecture"]) for code in module["code"]] == [
        ("machine-code", "sm_80"),
        ("ptx", "compute_90"),
    ]
    assert (module["address_bits"], module["line_information"]) == (64, False)
    (kernel,) = module["kernels"]
    assert [(item["offset"], item["size"]) for item in kernel["parameters"]] == [(0, 1), (8, 8)]
    assert result.report["runs_on"] == [f"sm_{n}" for n in (80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121)]
    assert result.report["runs_on_virtual_device"] == result.report["runs_on"][5:]
    assert "kernel shade(char, double*)" in result.stdout

    assert inspect(program, "--device", "sm_86").status == 0
    result = inspect(program, "--device", "sm_75")
    assert (result.status, result.kinds) == (99, ["incompatible-module"])
    assert "-arch=sm_75" in result.stdout


def test_machine_code_alone_names_its_kernels():
    result = inspect(build_text(KERNEL, "-cubin -arch=sm_90"))
    assert (result.report["runs_on"], result.report["runs_on_virtual_device"]) == (["sm_90"], [])
    assert "kernel shade(char, double*)" in result.stdout and "no PTX" in result.stdout


def test_linked_machine_code_does_not_hide_the_ptx_of_rdc():
    result = inspect(build_text(KERNEL, "-rdc=true -arch=sm_90"))
    assert "sm_120" in result.report["runs_on"] and "no PTX" not in result.stdout


def test_a_large_library_is_summed_up(tmp_path, fatbin):
    (tmp_path / "library").write_bytes(b"!<arch>\n" + fatbin * 60)
    result = inspect(tmp_path / "library", "--device", "sm_75")
    assert (result.status, len(result.report["modules"]), len(result.findings)) == (99, 60, 60)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "PTX for compute_80 60" in lines and "sm_80 to sm_121 1 1" in lines and "and 57 more" in lines
    assert len(lines) < 40


def windows_program(magic):
    return b"MZ".ljust(0x3C, b"\0") + struct.pack("<I", 0x40) + b"PE\0\0".ljust(24, b"\0") + struct.pack("<Q", magic)


@pytest.mark.parametrize(
    ("header", "bits"),
    [(b"\x7fELF\1\1\1".ljust(56, b"\0"), 32), (windows_program(0x10B), 32), (windows_program(0x20B), 64)],
    ids=["elf-32", "windows-32", "windows-64"],
)
def test_host_of_another_kind(tmp_path, fatbin, header, bits):
    (tmp_path / "program").write_bytes(header + fatbin)
    result = inspect(tmp_path / "program")
    assert (result.report["host_bits"], result.status) == (bits, 99 if bits == 32 else 0)
    assert result.report["modules"][0]["line_information"]
    assert ("64-bit addresses, but the program is 32-bit" in result.stdout) == (bits == 32)


def test_ptx_in_a_string_is_found():
    result = inspect(build(ROOT / "examples/module-32-bit.cu", "-g -lineinfo -arch=sm_90 -lcuda"))
    assert result.status == 99 and "32-bit addresses, but the program is 64-bit" in result.stdout


@pytest.mark.parametrize(
    ("text", "device", "words"),
    [
        (ptx("sm_90a"), "sm_100", "compute_90a"),
        (ptx("sm_11, map_f64_to_f32", parameter="f64"), "sm_11", "parameter 'value' of mark is demoted"),
        (ptx("sm_11", body="atom.shared.add.u32 r, [r], 1;"), "sm_11", "'atom.shared.add.u32', which needs sm_12"),
        (ptx(body="mov.u32 r r;"), "sm_90", "line 4"),
    ],
    ids=["variant", "double", "instruction", "malformed"],
)
def test_ptx_that_does_not_fit(tmp_path, text, device, words):
    (tmp_path / "a.ptx").write_text(text)
    result = inspect(tmp_path / "a.ptx", "--device", device)
    assert result.status == 99 and words in result.stdout


def test_damaged_and_foreign_files(tmp_path, fatbin):
    for size in [4, 16, 40, len(fatbin) - 9]:
        (tmp_path / "cut").write_bytes(fatbin[:size])
        assert inspect(tmp_path / "cut").status == 99
    for content in [b"", b"MZ", b"plain words\n"]:
        (tmp_path / "other").write_bytes(content)
        result = inspect(tmp_path / "other")
        assert result.status == 0 and "no device code" in result.stdout
    for path in [tmp_path, tmp_path / "missing"]:
        result = warpcheck("inspect", path)
        assert result.status == 125 and str(path) in result.stderr


def test_every_kind_is_explained_by_the_page_on_findings():
    page = (ROOT / "docs/reference/findings.md").read_text()
    kinds = warpcheck("explain").stdout.split(":\n")[1].split()
    assert re.findall(r"^## ([a-z-]+)$", page, re.M) == kinds
    for kind in kinds:
        text = warpcheck("explain", kind).stdout
        assert f"## {text}" in page and re.search(r"Usual causes:.*Wrong:.*Right:", text, re.S)
    for name, meaning, others in re.findall(r"^\| `(\w+)` \| (.*) \|(.*)\|$", page, re.M):
        assert meaning in warpcheck("explain", name).stdout
        assert set(others.replace(",", " ").split()) <= set(kinds)


def test_an_error_has_several_spellings():
    texts = {warpcheck("explain", word).stdout for word in ["700", "0x2bc", "CUDA_ERROR_ILLEGAL_ADDRESS"]}
    assert texts == {warpcheck("explain", "cudaerrorillegaladdress").stdout} and "700" in texts.pop()
    for word, answer in [("data-rice", "'data-race'"), ("cudaErrorUnkown", "'cudaErrorUnknown'"), ("4321", "no error")]:
        result = warpcheck("explain", word)
        assert result.status == 125 and answer in result.stderr


def test_devices_lists_what_inspect_knows(tmp_path):
    (tmp_path / "a.ptx").write_text(ptx("sm_10"))
    warpcheck("inspect", "--json", tmp_path / "a.json", tmp_path / "a.ptx")
    listing = warpcheck("devices").stdout
    assert re.findall(r"^sm_\d+", listing, re.M) == json.loads((tmp_path / "a.json").read_text())["runs_on"]
    assert re.search(r"^sm_90 .*H100.* default$", listing, re.M)


def test_json_file_is_named_as_any_report_is(tmp_path):
    (tmp_path / "a.ptx").write_text(".version 8.0\n.target sm_90\n.address_size 64\n.entry idle() { ret; }\n")
    (tmp_path / "app").write_text("#!/bin/sh\n")
    assert json.loads(warpcheck("inspect", "--json", "-", "a.ptx", cwd=tmp_path).stdout)["file_format"] == "PTX"
    refused = warpcheck("inspect", "--json", "app", "a.ptx", cwd=tmp_path)
    assert refused.status == 125 and "it is a program" in refused.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.ptx", "app"]


def test_word_sizes_are_compared_across_files_and_inside_archives(tmp_path):
    (tmp_path / "a.c").write_text("int value;")
    (tmp_path / "wide.ptx").write_text(ptx())
    (tmp_path / "import.obj").write_bytes(struct.pack("<HHHH", 0, 0xFFFF, 0, 0x14C).ljust(32, b"\0"))
    script = """gcc -c -m32 a.c -o narrow.o && gcc -c a.c -o a_member_with_a_long_name.o &&
        ar rc libwide.a a_member*.o && ar rc libmixed.a a_member*.o narrow.o && ar rcS cudart.lib import.obj"""
    assert execute("sh", "-c", script, cwd=tmp_path).status == 0
    wide = "libwide.a(a_member_with_a_long_name.o)"
    for files, message in [
        (["narrow.o", "libwide.a"], f"narrow.o is 32-bit, but {wide} is 64-bit"),
        (["libwide.a", "cudart.lib"], f"cudart.lib(import.obj) is 32-bit, but {wide} is 64-bit"),
        (["wide.ptx", "narrow.o"], "narrow.o is 32-bit, but wide.ptx is 64-bit"),
        (["libmixed.a"], f"libmixed.a(narrow.o) is 32-bit, but {wide.replace('wide', 'mixed')} is 64-bit"),
    ]:
        result = check(*files, command="inspect", cwd=tmp_path)
        assert (result.status, [finding["message"] for finding in result.findings]) == (99, [message])
        assert message in result.stdout
    alike = check("libwide.a", "wide.ptx", command="inspect", cwd=tmp_path)
    assert alike.status == 0 and "the word sizes agree: 64-bit" in alike.stdout
    assert [file.get("host_bits") for file in alike.report["files"]] == [64, None]
