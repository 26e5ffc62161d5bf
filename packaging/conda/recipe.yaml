# For rattler-build, with --experimental, which lets it read the version from Cargo.toml.

context:
  version: ${{ load_from_file("../../Cargo.toml").package.version }}

package:
  name: ncgds
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script: build.sh

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("fortran") }}
    - ${{ stdlib("c") }}
    - rust >=1.88
    - cmake >=3.20
    - ninja
  host:
    - python
    - pip
    - hatchling >=1.27
  run:
    - python
    - numpy
    - netcdf4

tests:
  - package_contents:
      bin: [ncgds]
      include: [netcdf_gds.h]
      files:
        - lib/libncgds.so.0
        - lib/libncgds_fortran.a
        - lib/ncgds/plugin/libncgds.so
  - python:
      imports: [ncgds]
  - script:
      - ncgds doctor
      - python -c "import ncgds; ncgds.enable()"

about:
  summary: Fast netCDF-4 I/O from GPU and host memory, as a shim in front of libnetcdf
  license: MIT
  license_file:
    - LICENSE
    - notices/
