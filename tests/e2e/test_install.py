"""The installed product does its main job away from the checkout."""

import os
import re
import shutil

import pytest
from harness import BUILD, DEFAULT_FLAGS, ROOT, build, execute, need


def succeed(*command, **options):
    result = execute(*command, **options)
    assert result.status == 0, result.stdout + result.stderr
    return result.stdout


def assert_works(prefix):
    for flags in ["", "-cudart shared"]:
        program = build("fill.cu", f"{DEFAULT_FLAGS} {flags}")
        result = execute("env", "-i", "LD_DEBUG=files", prefix / "bin/warpcheck", program, "1", cwd="/")
        assert (result.status, result.stdout) == (99, "ok\n") and "[out-of-bounds]" in result.stderr
        loaded = re.findall(r"calling init: (.*)", result.stderr)
        assert str(prefix / "lib/warpcheck/libwarpcheck.so") in loaded
        assert [path for path in loaded if re.search("cuda|warpcheck", path) and not path.startswith(str(prefix))] == []


def test_installed_tree_works_after_a_move(tmp_path):
    succeed("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved here")
    assert_works(moved)
    assert (moved / "share/man/man1/warpcheck.1").exists()
    (tmp_path / "link").symlink_to(moved / "bin/warpcheck")
    assert execute(tmp_path / "link", build("fill.cu"), "1").status == 99

    (moved / "lib/warpcheck/libwarpcheck.so").unlink()
    broken = execute(tmp_path / "link", "true")
    assert broken.status == 125 and "lacks" in broken.stderr


def package(generator, folder, pattern):
    succeed("cpack", "-G", generator, "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (file,) = folder.glob(pattern)
    return file


def test_tarball(tmp_path):
    shutil.unpack_archive(package("TGZ", tmp_path, "*.tar.gz"), tmp_path / "unpacked")
    assert_works(*(tmp_path / "unpacked").iterdir())


def test_debian_package(tmp_path):
    need("dpkg-shlibdeps")
    file = package("DEB", tmp_path, "*.deb")
    depends = succeed("dpkg-deb", "--field", file, "Depends")
    assert "libdw1" in depends and not re.search("cuda|nvidia", depends)
    succeed("dpkg-deb", "--extract", file, tmp_path / "root")
    assert_works(tmp_path / "root/usr")


def test_clone_builds_and_installs(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    succeed("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), tmp_path / "clone")
    # Unoptimised, it builds in a fraction of the time.
    flags = "CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=OFF"
    succeed(
        "env",
        "-u",
        "MAKEFLAGS",
        "make",
        "install",
        flags,
        f"PREFIX={tmp_path}/prefix",
        cwd=tmp_path / "clone",
        timeout=600,
    )
    shutil.rmtree(tmp_path / "clone")
    assert_works(tmp_path / "prefix")


def test_layer_that_uses_a_higher_one_fails_the_lint(tmp_path):
    shutil.copytree(ROOT / "cmake", tmp_path / "cmake")
    (tmp_path / "src/base").mkdir(parents=True)
    (tmp_path / "src/base/a.c").write_text('#include "base/text.h"\n#include "launcher/report/report.h"\n')
    result = execute(ROOT / "scripts/check_layers.py", tmp_path)
    assert (result.status, result.stdout) == (1, "src/base/a.c:2: base uses launcher/report, which is above it\n")


def test_make_names_every_package_before_it_calls_sudo(tmp_path):
    for tool, script in {"dpkg-query": "exit 1", "id": "echo 1000", "sudo": "echo SUDO >&2; exit 1"}.items():
        (tmp_path / tool).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / tool).chmod(0o755)
    result = execute("make", f"BUILD={tmp_path}/build", cwd=ROOT, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    before, called, after = result.stderr.partition("SUDO")
    assert result.status and called and "sudo apt-get install gcc" in after
    assert all(words in before for words in ["libdw-dev", "libzydis-dev", "libopenblas0", "with sudo"])
