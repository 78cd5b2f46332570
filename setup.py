"""Translates each kernel to C once, and compiles that C for every instruction set.

LT_FAST_OPENMP=0 builds without threads. LT_FAST_BUILDS lists the instruction sets to build for.
LT_FAST_SANITIZE=1 adds bounds checks, AddressSanitizer and UBSan.
"""

import copy
import os
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = "lt_fast._kernels"
SOURCES = Path("src_pyx")
SHARED_UTILITY = f"{PACKAGE}._cyutility"
# These load before a build is chosen, so they exist once, for the baseline.
PORTABLE = {SHARED_UTILITY, f"{PACKAGE}.machine"}
SANITIZE = os.environ.get("LT_FAST_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g1"] * SANITIZE

# Never -ffast-math: it changes floating point for the whole process.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
BUILDS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    BUILDS["avx2"] = ["-march=x86-64-v3"]
    BUILDS["avx512"] = ["-march=x86-64-v4", "-mprefer-vector-width=512"]
if wanted := os.environ.get("LT_FAST_BUILDS"):
    BUILDS = {name: BUILDS[name] for name in wanted.split(",")}


def translated():
    headers = [path.as_posix() for path in SOURCES.rglob("*.h")]
    modules = [Extension(SHARED_UTILITY, [])]
    for path in sorted(SOURCES.rglob("*.pyx")):
        name = ".".join([PACKAGE, *path.relative_to(SOURCES).with_suffix("").parts])
        modules.append(
            Extension(name, [path.as_posix()], include_dirs=[str(SOURCES)], depends=headers)
        )
    return cythonize(
        modules,
        build_dir="build/cython-checked" if SANITIZE else "build/cython",
        include_path=[str(SOURCES)],
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    )


def for_each_build(module):
    if module.name in PORTABLE:
        yield module
        return
    for build, flags in BUILDS.items():
        variant = copy.deepcopy(module)
        variant.name = module.name.replace(PACKAGE, f"{PACKAGE}.{build}")
        variant.extra_compile_args = list(flags)
        yield variant


class BuildKernels(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or True
        if os.name == "nt":  # MSVC has no vector types.
            self.compiler = self.compiler or "mingw32"

    def build_extensions(self):
        openmp = ["-fopenmp"]
        if os.environ.get("LT_FAST_OPENMP") == "0" or not self.links_with(openmp):
            self.warn("building without OpenMP: the kernels will use one thread")
            openmp = []
        for module in self.extensions:
            module.extra_compile_args += openmp + FLAGS + SANITIZERS
            module.extra_link_args += openmp + SANITIZERS
        # The longest first, so that no core is left waiting for it.
        self.extensions.sort(key=lambda module: -os.path.getsize(module.sources[0]))
        super().build_extensions()

    def build_extension(self, module):
        # The builds share a C file, so each needs its own folder for the object file.
        command = copy.copy(self)
        command.build_temp = os.path.join(self.build_temp, module.name)
        build_ext.build_extension(command, module)

    def copy_file(self, source, destination, *args, **kwargs):
        # The builds' folders hold no source, so a checkout lacks them.
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
        return super().copy_file(source, destination, *args, **kwargs)

    def links_with(self, flags):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except CompileError, LinkError:
                return False
        return True


setup(
    ext_modules=[variant for module in translated() for variant in for_each_build(module)],
    cmdclass={"build_ext": BuildKernels},
)
