# Turns the files of app/report/page into arrays in page_files.h. It runs while configuring, so that
# the linter finds the header without a build.

# embed(ARRAY FILE..) joins the files.
function(embed array)
    set(bytes "")
    foreach(name ${ARGN})
        set(path ${PROJECT_SOURCE_DIR}/app/report/page/${name})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
        file(READ ${path} hex HEX)
        string(APPEND bytes "${hex}")
    endforeach()
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(REPLACE "0x0a," "0x0a,\n" bytes "${bytes}")
    set(page_files "${page_files}static const unsigned char ${array}[] = {\n${bytes}};\n" PARENT_SCOPE)
endfunction()

embed(page_head head.html)
embed(page_style style.css)
embed(page_body body.html)
embed(page_script rows.js words.js elements.js plot.js scatter.js bars.js heat_map.js table.js
      predictions.js benchmarks.js comparisons.js others.js page.js)
file(CONFIGURE OUTPUT generated/page_files.h CONTENT "${page_files}")
set_source_files_properties(app/report/html.c PROPERTIES
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
