# For another Python, pass such as --variant "python=3.12.* *_cpython".
python: ["3.13.* *_cp313"]
# The oldest that the project supports, so that users' C++ programs link with any that it does.
c_compiler_version: ["12"]
cxx_compiler_version: ["12"]
# What conda-forge's oneDNN needs.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
