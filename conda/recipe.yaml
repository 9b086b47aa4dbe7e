# Build it with: rattler-build build --recipe conda --channel conda-forge

package:
  name: rushlight
  version: 0.1.0

source:
  path: ..

build:
  number: 0
  script:
    env:
      CMAKE_BUILD_PARALLEL_LEVEL: ${{ env.get("CMAKE_BUILD_PARALLEL_LEVEL", default="") }}
      CMAKE_CXX_COMPILER_LAUNCHER: ${{ env.get("CMAKE_CXX_COMPILER_LAUNCHER", default="") }}
    content:
      - export CMAKE_GENERATOR=Ninja
      - export CMAKE_ARGS="$CMAKE_ARGS -DRUSHLIGHT_BUNDLE=OFF -DRUSHLIGHT_FETCH=OFF -DRUSHLIGHT_CUDA=OFF"
      - $PYTHON -m pip install . --verbose --no-deps --no-build-isolation --config-settings=build-dir=build/conda
  python:
    entry_points:
      - rushlight = rushlight.__main__:main

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.25
    - ninja
  host:
    - python
    - pip
    - scikit-build-core >=1.1,<2
    - nanobind >=2.12
    - eigen 5.0.*
    - libhwy 1.4.*
    - libopenblas >=0.3.30 openmp*
    # That OpenBLAS puts it in the place of libgomp, so it is what the library is linked with.
    - llvm-openmp
    - nlohmann_json >=3.11
    - onednn 3.13.* omp*
  run:
    - python
    # OpenBLAS is loaded on first use, and like oneDNN must share Rushlight's OpenMP threads.
    - libopenblas >=0.3.30 openmp*
    - onednn 3.13.* omp*
    - llvm-openmp
    - numpy >=1.26
    - pillow >=10.3
    - tqdm >=4.60

tests:
  - python:
      imports:
        - rushlight
      pip_check: true
  - files:
      source:
        - tools/installed_check.py
    script:
      - rushlight info
      - python tools/installed_check.py --conda-version "$PKG_VERSION"

about:
  summary: A deep-learning framework with PyTorch's API that trains faster, from a small package
  license: Apache-2.0
  license_file: LICENSE
