from pathlib import Path

from spack.package import depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Ncgds(CMakePackage):
    """Fast netCDF-4 I/O from GPU and host memory, as a shim in front of libnetcdf."""

    # The repository that this file is in.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    variant("fortran", default=True, description="Build the Fortran module netcdf_gds")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.20:", type="build")
    depends_on("rust@1.88:", type="build")
    # Nothing links to these. The library binds to the ones that a program loads.
    depends_on("netcdf-c@4.7.4: +shared", type="run")
    depends_on("netcdf-fortran", type="run", when="+fortran")

    def setup_build_environment(self, env):
        env.set("CARGO_HOME", str(Path(self.stage.path, "cargo")))

    def cmake_args(self):
        return [
            self.define("BUILD_TESTING", False),
            self.define_from_variant("NCGDS_FORTRAN", "fortran"),
        ]
