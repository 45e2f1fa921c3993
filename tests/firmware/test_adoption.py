"""Building libdoc for other machines, and using it from other projects."""

import re
import shutil
import sys

import aiocoap
import pytest
from board import amalgamate, cmake_build, toolchain

from rig import ROOT, require_program, run
from rig.keys import OscorePair
from rig.nonces import ciphertexts_by_nonce
from rig.relay import Datagram

FEATURES = ("OSCORE", "BLOCKS", "PROXY", "CACHE", "CBOR")
# Any attempt to find what only docd needs is then an error.
NO_DEPENDENCIES = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("OpenSSL", "PkgConfig")]


def install(folder, *options):
    cmake_build(ROOT, folder / "libdoc", "-DDOCD_PROGRAMS=OFF", "-DDOCD_WERROR=ON", *options)
    run("cmake", "--install", folder / "libdoc", "--prefix", folder / "prefix", check=True)
    return folder / "prefix"


@pytest.fixture
def consumer(tmp_path):
    return shutil.copytree(ROOT / "tests/firmware/consumer", tmp_path / "consumer")


def run_with_cmake(consumer, *options):
    cmake_build(consumer, consumer / "build", *options)
    return run(consumer / "build/consumer", check=True).stdout


def run_with_pkg_config(consumer, prefix):
    env = {"PKG_CONFIG_PATH": next(prefix.rglob("pkgconfig"))}
    flags = run("pkg-config", "--cflags", "--libs", "libdoc", env=env, check=True).stdout.split()
    run("cc", consumer / "main.c", *flags, "-o", consumer / "plain", check=True)
    return run(consumer / "plain", check=True).stdout


def assert_protected(output):
    """Python's cryptography must be able to open what the program sealed."""
    request, format_name = output.split()
    key = OscorePair(None, None, b"0123456789abcdef", b"", b"d", b"")
    assert len(ciphertexts_by_nonce([Datagram(bytes.fromhex(request), True, None, 0)], key)) == 1
    assert format_name == "cbor"


@pytest.mark.parametrize("crypto", ["builtin", "psa", "openssl"])
def test_installed_library(tmp_path, consumer, crypto):
    limits = [] if crypto == "openssl" else NO_DEPENDENCIES
    prefix = install(tmp_path, f"-DDOC_CRYPTO={crypto}", *limits)
    assert sorted(path.name for path in prefix.rglob("*.h")) == ["doc.h", "status.h"]
    assert list(prefix.rglob("man3/libdoc.3"))
    assert_protected(run_with_cmake(consumer, f"-DCMAKE_PREFIX_PATH={prefix}", *limits))
    assert_protected(run_with_pkg_config(consumer, prefix))


def test_fetch_content_with_every_feature_off(tmp_path, consumer):
    """The program knows nothing of the switches, and is told what the library lacks."""
    repository = tmp_path / "docd"
    for folder in ("cmake", "include", "src"):
        shutil.copytree(ROOT / folder, repository / folder)
    for file in ("CMakeLists.txt", "LICENSE"):
        shutil.copy(ROOT / file, repository)
    git = (require_program("git"), "-C", repository, "-c", "user.name=t", "-c", "user.email=t@test")
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *command, check=True)

    off = [f"-DDOC_WITH_{feature}=OFF" for feature in FEATURES]
    options = [f"-DDOCD_URL=file://{repository}", "-DDOCD_WERROR=ON", *off, *NO_DEPENDENCIES]
    request, format_name = run_with_cmake(consumer, *options).split()
    assert aiocoap.Message.decode(bytes.fromhex(request)).code == aiocoap.FETCH
    assert format_name == "classic"


def test_two_files_and_one_command(consumer):
    source = amalgamate(consumer)
    assert sorted(path.name for path in source.parent.iterdir()) == ["doc.h", "libdoc.c"]
    run("cc", f"-I{consumer}", consumer / "main.c", source, "-o", consumer / "plain", check=True)
    assert_protected(run(consumer / "plain", check=True).stdout)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_switch_compiles_cleanly_and_exports_only_the_api(tmp_path, compiler):
    source = amalgamate(tmp_path)
    api = set(re.findall(r"\b(doc_\w+)\(", source.with_name("doc.h").read_text()))
    flags = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", "-c", source]
    choices = [[f"{feature}=0"] for feature in FEATURES]
    for switches in [*choices, ["PSA=1", "EDHOC=1"], ["OPENSSL=1", "EDHOC=1"]]:
        defines = [f"-DDOC_WITH_{switch}" for switch in switches]
        run(require_program(compiler), *flags, *defines, cwd=tmp_path, check=True)
        exported = run("nm", "-gj", "--defined-only", tmp_path / "libdoc.o", check=True)
        assert set(exported.stdout.split()) == api
    refused = run(compiler, *flags, "-DDOC_WITH_EDHOC=1", cwd=tmp_path)
    assert "DOC_WITH_EDHOC needs" in refused.stderr


@pytest.mark.parametrize("cpu", ["cortex-m0plus", "rv32"])
def test_cross_build_has_no_globals_and_needs_only_string_h(tmp_path, cpu):
    library = next(install(tmp_path, toolchain(cpu)).rglob("libdoc.a"))
    nm = "riscv64-unknown-elf-nm" if cpu == "rv32" else "arm-none-eabi-nm"
    symbols = re.findall(r" (\w) (\S+)$", run(nm, library, check=True).stdout, re.MULTILINE)
    needed = {name for kind, name in symbols if kind == "U"}
    needed -= {name for kind, name in symbols if kind != "U"}
    assert "strlen" in needed
    assert [name for name in needed if not re.match("mem|str|__", name)] == []
    assert [name for kind, name in symbols if kind in "bBdDsSgGC"] == []


def test_int_may_have_16_bits(tmp_path):
    (tmp_path / "string.h").write_text(
        "#include <stddef.h>\n"
        "void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t);\n"
        "void *memset(void *, int, size_t), *memchr(const void *, int, size_t);\n"
        "int memcmp(const void *, const void *, size_t);\n"
        "size_t strlen(const char *);\n"
        "char *strchr(const char *, int);\n"
        '_Static_assert(sizeof(int) == 2, "");\n'
    )
    flags = [
        "-std=c11",
        "-Wall",
        "-Wextra",
        "-Wconversion",
        "-Wcast-align",
        "-Wpedantic",
        "-Werror",
    ]
    clang = (require_program("clang"), "--target=msp430", "-ffreestanding", "-fsyntax-only")
    run(*clang, *flags, f"-I{tmp_path}", amalgamate(tmp_path), check=True)


def test_whole_core_builds_for_cortex_m3_without_heap_or_io(tmp_path):
    """libdoc is only a part of it: this has the server, EDHOC and groups too."""
    sources = [f for f in ROOT.glob("src/*/*.c") if f.parent.name not in ("host", "port")]
    flags = [
        "-mcpu=cortex-m3",
        "-mthumb",
        "-std=c11",
        "-Wall",
        "-Wextra",
        "-Wconversion",
        "-Werror",
    ]
    flags += ["-DDOC_WITH_EDHOC=1", "-DDOC_WITH_GROUP=1", f"-I{ROOT}", f"-I{ROOT}/include"]
    gcc, core = require_program("arm-none-eabi-gcc"), tmp_path / "core.o"
    run(gcc, *flags, "-nostdlib", "-r", *sources, "-o", core, check=True)
    needed = run("arm-none-eabi-nm", "--undefined-only", "-j", core, check=True).stdout.split()
    assert "doc_crypto_seal" in needed
    allowed = ("mem", "strchr", "strcmp", "strlen", "__aeabi_", "doc_crypto_", "doc_curve_")
    assert [name for name in needed if not name.startswith(allowed)] == []


def test_header_is_also_cxx():
    flags = ["-xc++", "-fsyntax-only", "-Wall", "-Wpedantic", "-Werror", f"-I{ROOT}/include"]
    run(require_program("clang"), *flags, ROOT / "include/doc/doc.h", check=True)


def test_size_is_within_budget():
    require_program("arm-none-eabi-gcc")
    *rows, total = run(sys.executable, ROOT / "scripts/size", check=True).stdout.splitlines()
    rom, ram = map(int, re.fullmatch(r"ROM (\d+) RAM (\d+)", total).groups())
    assert 5000 < rom <= 9500
    assert 500 < ram <= 1400
    assert {"code", "tables", "caller's"} <= {row.split()[0] for row in rows}
