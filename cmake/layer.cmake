add_library(modelc_settings INTERFACE)
target_include_directories(modelc_settings INTERFACE src include)
target_compile_definitions(modelc_settings INTERFACE MODELC_VERSION="${PROJECT_VERSION}")
# The evaluator's warp is specified without fused multiply-adds.
target_compile_options(modelc_settings INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                                 -ffp-contract=off $<$<BOOL:${MODELC_WERROR}>:-Werror>)

add_custom_target(unit_tests)

# modelc_layer(NAME DEPENDENCY...) makes the library modelc_NAME of src/NAME, and NAME_test of tests/NAME.
function(modelc_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(NOT sources)
    add_library(modelc_${name} INTERFACE)
    target_link_libraries(modelc_${name} INTERFACE modelc_settings ${ARGN})
    return()
  endif()
  add_library(modelc_${name} STATIC ${sources})
  target_link_libraries(modelc_${name} PUBLIC modelc_settings ${ARGN})
  target_compile_options(modelc_${name} PRIVATE -fno-semantic-interposition)

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/${name}/*.cpp)
  if(MODELC_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_include_directories(${name}_test PRIVATE tests)
    target_compile_definitions(${name}_test PRIVATE MODELC_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
    target_compile_options(${name}_test PRIVATE -O0)  # tests take far longer to optimise than to run
    target_link_libraries(${name}_test PRIVATE modelc_${name} GTest::gmock_main)
    add_dependencies(unit_tests ${name}_test)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  endif()
endfunction()
