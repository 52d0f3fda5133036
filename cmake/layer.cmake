# modelc_layer(NAME DEPENDENCY...) makes the library modelc_NAME of src/NAME, and NAME_test of tests/NAME.
function(modelc_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  if(NOT sources)
    add_library(modelc_${name} INTERFACE)
    target_link_libraries(modelc_${name} INTERFACE ${ARGN})
    return()
  endif()
  add_library(modelc_${name} STATIC ${sources})
  target_include_directories(modelc_${name} PUBLIC src include)
  target_link_libraries(modelc_${name} PUBLIC ${ARGN})
  target_compile_definitions(modelc_${name} PRIVATE MODELC_VERSION="${PROJECT_VERSION}")
  # The evaluator's warp is specified without fused multiply-adds.
  target_compile_options(modelc_${name} PUBLIC -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                                               $<$<BOOL:${MODELC_WERROR}>:-Werror>)

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/${name}/*.cpp)
  if(MODELC_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_include_directories(${name}_test PRIVATE tests)
    target_link_libraries(${name}_test modelc_${name} GTest::gmock_main)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()
