# Keeps an MNN backend's generated sources current.
# `python -m generator path templates/cmake/MnnOpgen.cmake` prints where this file is.
#
#   mnn_opgen(TARGET <name or target definition>
#             OUT <directory> | INSTALL [WHOLE]   writes <directory>/<target>/, or installs into MNN_ROOT
#             [MNN_ROOT <checkout>]               validates the definitions against its schema first
#             [OPDEFS <directory>...] [TEMPLATES <directory>] [OPS <op>...] [FOR_MODEL <file>])
#
# The definitions determine the list of sources, so this runs at configure time, and triggers a reconfigure when
# an input is changed, added or removed. Only files whose text changes are written.
# It runs the Python in Python3_EXECUTABLE.
cmake_minimum_required(VERSION 3.20)
include_guard(GLOBAL)

function(_mnn_opgen_depend directory)
    string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${directory}")
    foreach(suffix IN LISTS ARGN)
        file(GLOB_RECURSE files CONFIGURE_DEPENDS "${pattern}/[!.]*${suffix}")
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
    endforeach()
endfunction()

function(_mnn_opgen_run)
    execute_process(COMMAND "${Python3_EXECUTABLE}" -m generator ${ARGN}
                    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
    if(NOT status EQUAL 0)
        message(NOTICE "${output}")
        message(FATAL_ERROR "mnn-opgen failed")
    endif()
    string(REGEX MATCHALL "[^\n]*(was not as generated|which was edited|fall back|files,|Installed)[^\n]*" notes "${output}")
    list(JOIN notes "\n" notes)
    if(notes)
        message(STATUS "${notes}")
    endif()
endfunction()

function(mnn_opgen)
    cmake_parse_arguments(PARSE_ARGV 0 arg "INSTALL;WHOLE" "TARGET;OUT;MNN_ROOT;TEMPLATES;FOR_MODEL" "OPDEFS;OPS")
    if(arg_UNPARSED_ARGUMENTS OR NOT arg_TARGET OR NOT (arg_OUT OR (arg_INSTALL AND arg_MNN_ROOT)))
        message(FATAL_ERROR "mnn_opgen takes TARGET, and either OUT, or INSTALL and MNN_ROOT")
    endif()
    if(NOT Python3_EXECUTABLE)
        find_package(Python3 3.12 REQUIRED COMPONENTS Interpreter)
    endif()

    # An installed package contains templates/ and opdefs/. In a checkout they are its siblings.
    cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../..")
    _mnn_opgen_depend("${root}templates" .*)
    _mnn_opgen_depend("${root}opdefs" .yaml .yml)
    if(EXISTS "${root}generator")
        string(APPEND root generator)
    endif()
    _mnn_opgen_depend("${root}" .py)

    set(options "--target=${arg_TARGET}")
    foreach(directory IN LISTS arg_OPDEFS)
        cmake_path(ABSOLUTE_PATH directory)
        _mnn_opgen_depend("${directory}" .yaml .yml)
        list(APPEND options "--opdefs=${directory}")
    endforeach()
    if(arg_TEMPLATES)
        cmake_path(ABSOLUTE_PATH arg_TEMPLATES)
        _mnn_opgen_depend("${arg_TEMPLATES}" .*)
        list(APPEND options "--templates=${arg_TEMPLATES}")
    endif()
    foreach(op IN LISTS arg_OPS)
        list(APPEND options "--ops=${op}")
    endforeach()
    if(arg_FOR_MODEL)
        list(APPEND options "--for-model=${arg_FOR_MODEL}")
    endif()
    foreach(file IN ITEMS "${arg_TARGET}" "${arg_FOR_MODEL}")
        cmake_path(ABSOLUTE_PATH file)
        if(EXISTS "${file}" AND NOT IS_DIRECTORY "${file}")
            set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
        endif()
    endforeach()

    if(arg_MNN_ROOT)
        cmake_path(ABSOLUTE_PATH arg_MNN_ROOT)
        _mnn_opgen_depend("${arg_MNN_ROOT}/schema/default" .fbs)
        _mnn_opgen_run(check --definitions-only "--mnn-root=${arg_MNN_ROOT}" ${options})
    endif()
    if(arg_OUT)
        _mnn_opgen_run("--out=${arg_OUT}" ${options})
    endif()
    if(arg_INSTALL)
        if(arg_WHOLE)
            list(APPEND options --whole)
        endif()
        _mnn_opgen_run(install "${arg_MNN_ROOT}" ${options})
    endif()
endfunction()
