# The target fyber::node. docs/c.md explains the settings.

set(FYBER_CPU "" CACHE STRING "The processor, if not the -mcpu in CMAKE_C_FLAGS")
set(FYBER_FLOAT_ABI "" CACHE STRING "soft, softfp or hard, if not the -mfloat-abi in CMAKE_C_FLAGS")
set(FYBER_RUST_TARGET "" CACHE STRING "Rust's name of the target, for any other processor")
set(FYBER_SUITES "fyber768+x25519;mlkem768+x25519" CACHE STRING "The suites to link")
set(FYBER_UPDATES OFF CACHE BOOL "Take firmware updates")
set(FYBER_WRITE_SIZE 16 CACHE STRING "The bytes in each write to state and queue: 8, 16 or 32")
set(FYBER_CARGO_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
set(FYBER_CARGO_FEATURES "" CACHE STRING "Further features of the crate")
find_program(FYBER_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

# The last of each flag counts, as it does for the compiler.
if(NOT FYBER_CPU AND CMAKE_C_FLAGS MATCHES ".*-mcpu=([^ ]+)")
  set(FYBER_CPU "${CMAKE_MATCH_1}")
endif()
if(NOT FYBER_FLOAT_ABI AND "-mfloat-abi=soft ${CMAKE_C_FLAGS}" MATCHES ".*-mfloat-abi=([a-z]+)")
  set(FYBER_FLOAT_ABI "${CMAKE_MATCH_1}")
endif()

set(target "${FYBER_RUST_TARGET}")
set(rustflags "")
if(target)
elseif(FYBER_CPU MATCHES "^cortex-m(0|0plus|1)$")
  set(target thumbv6m-none-eabi)
elseif(FYBER_CPU STREQUAL "cortex-m3")
  set(target thumbv7m-none-eabi)
elseif(FYBER_CPU MATCHES "^cortex-m[47]($|\\+)")
  set(target thumbv7em-none-eabi)
elseif(FYBER_CPU STREQUAL "cortex-m23")
  set(target thumbv8m.base-none-eabi)
elseif(FYBER_CPU MATCHES "^(cortex-m(33|35p))($|\\+)")
  set(target thumbv8m.main-none-eabi)
  # Only a named processor gets the kernels. Naming it also allows its floating-point unit.
  set(rustflags "-Ctarget-cpu=${CMAKE_MATCH_1}")
  if(FYBER_CPU MATCHES "\\+nodsp")
    set(rustflags "")
  elseif(NOT FYBER_FLOAT_ABI STREQUAL "hard")
    string(APPEND rustflags " -Ctarget-feature=-fpregs")
  endif()
elseif(FYBER_CPU OR CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "Fyber knows no processor '${FYBER_CPU}'. Set FYBER_CPU or FYBER_RUST_TARGET.")
else()
  execute_process(COMMAND ${FYBER_CARGO} -vV OUTPUT_VARIABLE about COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "host: ([^\n]+)" _ "${about}")
  set(target "${CMAKE_MATCH_1}")
endif()
if(NOT FYBER_FLOAT_ABI MATCHES "^(soft|softfp|hard)$")
  message(FATAL_ERROR "FYBER_FLOAT_ABI is '${FYBER_FLOAT_ABI}'; expected soft, softfp or hard.")
elseif(FYBER_FLOAT_ABI STREQUAL "hard" AND target MATCHES "eabi$" AND NOT FYBER_RUST_TARGET)
  string(APPEND target hf)
endif()
if(FYBER_UPDATES AND target MATCHES "^thumb")
  # Outlining would spread a small change over the whole image, and so enlarge its patch.
  string(APPEND rustflags " -Cllvm-args=-enable-machine-outliner=never")
endif()

string(REPLACE "," ";" suites "${FYBER_SUITES}")
if(NOT suites)
  message(FATAL_ERROR "FYBER_SUITES is empty; name a suite, such as fyber768+x25519.")
endif()
set(features ${FYBER_CARGO_FEATURES})
set(dimension 0)
foreach(suite IN LISTS suites)
  if(NOT suite MATCHES "^(fyber(576|648|768|864|1152)|mlkem(512|768|1024))(\\+x25519)?$")
    message(FATAL_ERROR "FYBER_SUITES has '${suite}'; expected names such as fyber768+x25519.")
  endif()
  if("${CMAKE_MATCH_2}${CMAKE_MATCH_3}" GREATER dimension)
    set(dimension "${CMAKE_MATCH_2}${CMAKE_MATCH_3}")
  endif()
  list(APPEND features "fyber-node/${suite}")
endforeach()
if(FYBER_UPDATES)
  list(APPEND features updates)
endif()
list(JOIN features "," features)

# Cargo knows what is out of date, so it always runs. The copy changes only if the library has.
set(built "${CMAKE_CURRENT_BINARY_DIR}/libfyber_rust.a")
add_custom_target(fyber_cargo
  COMMAND ${CMAKE_COMMAND} -E env "RUSTFLAGS=${rustflags}" "FYBER_WRITE_SIZE=${FYBER_WRITE_SIZE}"
    ${FYBER_CARGO} build --locked --release --package fyber-c --target ${target}
    --features ${features} --target-dir ${FYBER_CARGO_DIR}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${FYBER_CARGO_DIR}/${target}/release/libfyber_c.a ${built}
  BYPRODUCTS ${built}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  USES_TERMINAL VERBATIM)

# Rust's archive also exports memcpy and the like, which would clash with libgcc's and the C
# library's. So it is linked into one object first, and all but our own symbols are made local.
set(object "${CMAKE_CURRENT_BINARY_DIR}/fyber.o")
separate_arguments(c_flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
list(FILTER c_flags INCLUDE REGEX "^(-m|--target)")
add_custom_command(OUTPUT ${object}
  COMMAND ${CMAKE_C_COMPILER} ${c_flags} -r -nostdlib
    -Wl,--undefined=fyber_init,--gc-sections,--gc-keep-exported,--force-group-allocation ${built} -o ${object}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=fyber_* --strip-debug
    --remove-section=.llvm* --remove-section=.ARM.exidx* --remove-section=.ARM.extab* ${object}
  DEPENDS fyber_cargo ${built}
  VERBATIM)

add_library(fyber_node STATIC ${object})
add_library(fyber::node ALIAS fyber_node)
set_target_properties(fyber_node PROPERTIES LINKER_LANGUAGE C OUTPUT_NAME fyber)
target_include_directories(fyber_node PUBLIC include)
target_compile_definitions(fyber_node PUBLIC
  FYBER_DIMENSION=${dimension} FYBER_UPDATES=$<BOOL:${FYBER_UPDATES}>)
