cmake_minimum_required(VERSION 3.22)
project(modelc VERSION 0.1.0 LANGUAGES C CXX)

option(MODELC_TESTS "Build the unit tests" OFF)
option(MODELC_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/layer.cmake)

# Each layer may use only those before it.
modelc_layer(base fmt::fmt Threads::Threads modelc_xxhash)
modelc_layer(artifact modelc_base nlohmann_json::nlohmann_json)
modelc_layer(runtime modelc_artifact ${CMAKE_DL_LIBS})
modelc_layer(graph modelc_base)
modelc_layer(onnx modelc_graph modelc_artifact modelc_protozero)
modelc_layer(pipeline modelc_onnx)
modelc_layer(passes modelc_pipeline)
modelc_layer(codegen modelc_passes)
modelc_layer(compiler modelc_codegen modelc_runtime)
