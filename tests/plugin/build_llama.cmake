# Included in llama.cpp's project by build_llama.sh. Compiling takes longer than the tests, so only what computes is
# optimised, and the standard library's headers are read once for each large target.
function(compile_for_tests)
    foreach(target ggml-base ggml-cpu)
        target_compile_options(${target} PRIVATE -O2)
    endforeach()
    foreach(target llama llama-perplexity-impl test-backend-ops test-llama-archs)
        target_compile_options(${target} PRIVATE -O1)
    endforeach()
    set_source_files_properties(src/unicode-data.cpp TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS -O0)
    foreach(target llama llama-common mtmd server-context)
        foreach(header algorithm chrono filesystem fstream functional map memory regex set sstream thread unordered_map)
            target_precompile_headers(${target} PRIVATE "<${header}>")
        endforeach()
    endforeach()
endfunction()

cmake_language(DEFER CALL compile_for_tests)
