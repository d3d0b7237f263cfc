"""Answers for people who are new to CUDA: cards by name, pasted messages, and advice in their own terms."""

import re

import pytest
from harness import ROOT, build, build_text, check, marked_lines, warpcheck


@pytest.mark.parametrize(
    ("card", "profile"),
    [
        ("GeForce 8800 GTX", "sm_10"),
        ("8800gt", "sm_11"),
        ("FX 1700", "sm_11"),
        ("NVIDIA Quadro fx1700", "sm_11"),
        ("GTX 280", "sm_13"),
        ("GTX 280M", "sm_11"),
        ("Tesla K80", "sm_37"),
        ("EVGA GeForce GTX 1060 6GB", "sm_61"),
        ("Jetson Nano", "sm_53"),
        ("T4", "sm_75"),
        ("T400", "sm_75"),
        ("Quadro RTX 6000", "sm_75"),
        ("NVIDIA A100-SXM4-40GB", "sm_80"),
        ("A10", "sm_86"),
        ("rtx3060ti", "sm_86"),
        ("NVIDIA RTX 6000 Ada Generation", "sm_89"),
        ("h100", "sm_90"),
        ("RTX PRO 6000 Blackwell", "sm_120"),
    ],
)
def test_a_card_stands_for_its_profile(card, profile):
    assert check("--device", card, "true").report["device"] == profile


def test_each_profiles_own_card_names_it():
    for profile, card in re.findall(r"^(sm_\d+) +(.*?) +\d+ MB", warpcheck("devices").stdout, re.M):
        if profile not in card:
            assert check("--device", card, "true").report["device"] == profile


@pytest.mark.parametrize(
    ("card", "lacked"),
    [
        ("FX 1700", ["double precision", "atomics on floats", "warp shuffles", "warp synchronisation"]),
        ("GTX 280", ["atomics on floats", "warp shuffles", "warp synchronisation"]),
        ("GTX 680", []),
    ],
)
def test_an_old_card_names_what_it_lacks(card, lacked):
    result = check("--device", card, build("old_card.cu"))
    (finding,) = result.findings
    assert result.status == 99 and finding["kind"] == "incompatible-module" and card in result.stderr
    assert re.findall(r"^  (.*) came with sm_", result.stderr, re.M) == lacked
    assert re.search(r"-arch=sm_\d+ \(which needs CUDA [\d.]+ or older\)", finding["hint"])
    if "double precision" in lacked:
        assert (
            "has no double precision" in finding["message"] and "shade uses it in parameters 2 and 4" in result.stderr
        )
    for mark, feature in [("shuffle", "warp shuffles"), ("atomic", "atomics on floats")] if lacked else []:
        assert f"old_card.cu:{marked_lines('old_card.cu', '// <-- ' + mark)[0]}: {feature}" in result.stderr


@pytest.mark.parametrize(
    ("pasted", "meanings"),
    [
        ("Invalid arguments ' Candidates are: void f(int *) '", ["nvcc -c file.cu", "cudaErrorInvalidValue"]),
        ("invalid argument", ["cudaErrorInvalidValue"]),
        ('error: no instance of overloaded function "atomicAdd" matches the argument list', ["fit no declaration"]),
        ("argument #1 does not match parameter", ["fit no declaration"]),
        ("Segmentation fault (core dumped)", ["used a device pointer"]),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`", ["status 13"]),
        ("cublas error 7", ["CUBLAS_STATUS_INVALID_VALUE"]),
        ("cufft_invalid_plan", ["status 1: CUFFT_INVALID_PLAN"]),
        ("race", ["data-race\n", "stream-race\n"]),
        ("out of bounds", ["out-of-bounds\n"]),
        ("uninit", ["uninitialized-read\n"]),
        ("a.cu:7: error: write of 'out' races with an invalid argument [data-race]", ["data-race\n"]),
        ("CUDA error at a.cu:12 code=719(cudaErrorLaunchFailure)", ["error 719"]),
        ("cuda error 700", ["cudaErrorIllegalAddress"]),
    ],
)
def test_explain_takes_what_people_paste(pasted, meanings):
    result = warpcheck("explain", pasted)
    parts = result.stdout.split("---- or ----")
    assert result.status == 0 and len(parts) == len(meanings)
    assert all(meaning in part for meaning, part in zip(meanings, parts, strict=True))
    assert warpcheck("explain", *pasted.split(" ")).stdout == result.stdout


def test_statuses_have_their_headers_numbers():
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \|", (ROOT / "docs/reference/messages.md").read_text(), re.M)
    claims = "".join(f"static_assert({name} == {number});\n" for name, number in rows)
    assert len(rows) > 20
    build_text(
        f"#include <cublas_v2.h>\n#include <cufft.h>\n#include <cusparse.h>\n{claims}", "-c", file="statuses.cpp"
    )


@pytest.mark.parametrize(
    ("arguments", "call", "other"), [([], "cuMemAlloc", "cuda"), (["runtime"], "cudaMalloc", "cuMem")]
)
def test_advice_is_in_the_programs_own_api(arguments, call, other):
    hint = check(build("advice.cu", "-g -lcuda"), *arguments).findings[0]["hint"]
    assert call in hint and other not in hint


def test_the_page_of_a_race_marks_all_who_raced(tmp_path):
    program = build_text("""
        __global__ void count(int *total) { if (blockIdx.x % 2 && threadIdx.x >= 40) total[blockIdx.x] += 1; }
        int main() { int *total; cudaMalloc(&total, 32); cudaMemset(total, 0, 32); count<<<8, 64>>>(total); }""")
    result = check("--html", tmp_path / "a.html", "--checks", "race", program)
    page = (tmp_path / "a.html").read_text()
    marks = [
        [cell == "guilty" for cell in re.findall(r"height=20 class=(\w+)", svg)] for svg in page.split("<svg")[1:3]
    ]
    assert marks == [[block % 2 == 1 for block in range(8)], [thread >= 40 for thread in range(64)]]
    assert len(re.findall(r"class=side><figcaption><b>the \w+, by block \(", page)) == 2
    assert result.stderr.count(", by block") == 1
