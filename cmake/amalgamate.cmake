# Writes libdoc.c and doc.h into the folder OUT: cmake -DOUT=FOLDER -P amalgamate.cmake
# src/libdoc.c.in lists the sources. This is CMake so that building libdoc needs nothing else.
cmake_minimum_required(VERSION 3.22)
get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

set(name "[A-Za-z_][A-Za-z0-9_]*")

# The names that a C file defines for itself: its static functions and tables, and its constants.
function(private_names text result)
  string(REGEX REPLACE "/\\*([^*]|\\*+[^*/])*\\*+/" "" text "${text}")
  string(REGEX REPLACE "[];]" " " text "${text}")
  string(REPLACE "[" "(" text "${text}") # CMake's lists cannot hold those three
  string(REGEX MATCHALL "\nstatic [^(=]*[A-Za-z0-9_]" definitions "${text}")
  string(REGEX MATCHALL "\nenum[a-z_ ]*{[^}]*" enums "${text}")
  string(REGEX MATCHALL "[{,][ \n]*${name}" constants "${enums}")
  list(APPEND definitions ${constants})
  list(TRANSFORM definitions REPLACE "^.*[^A-Za-z0-9_]" "")
  set(${result} ${definitions} PARENT_SCOPE)
endfunction()

# Gives a private name that an earlier file has taken another for the length of this one.
function(keep_apart path variable)
  set(text "${${variable}}")
  string(MAKE_C_IDENTIFIER "${path}" suffix)
  get_property(taken GLOBAL PROPERTY taken)
  private_names("${text}" names)
  foreach(private IN LISTS names)
    if(private IN_LIST taken)
      set(text "#define ${private} ${private}_${suffix}\n${text}#undef ${private}\n")
    endif()
  endforeach()
  set_property(GLOBAL APPEND PROPERTY taken ${names})
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

# A file's text, with each of our own files in the place of the first #include that names it.
function(expand path result)
  file(READ "${root}/${path}" text)
  if(path MATCHES "^src/.*\\.h$")
    string(REGEX REPLACE "\n([a-z][a-z0-9_ ]*[ *]doc_${name}\\()" "\nstatic \\1" text "${text}")
    string(REGEX REPLACE "\nstatic (static|typedef) " "\n\\1 " text "${text}")
  elseif(path MATCHES "\\.c$")
    string(REGEX REPLACE "\nextern inline [^\n]*" "" text "${text}")
    keep_apart(${path} text)
  endif()

  set(expanded "")
  while(text MATCHES "#include (\"(src/[^\"]*)\"|<doc/[^>]*>)\n")
    set(line "${CMAKE_MATCH_0}")
    set(included "${CMAKE_MATCH_2}")
    string(FIND "${text}" "${line}" start)
    string(LENGTH "${line}" length)
    string(SUBSTRING "${text}" 0 ${start} before)
    math(EXPR start "${start} + ${length}")
    string(SUBSTRING "${text}" ${start} -1 text)
    string(APPEND expanded "${before}")

    get_property(seen GLOBAL PROPERTY seen)
    if(included AND NOT included IN_LIST seen)
      set_property(GLOBAL APPEND PROPERTY seen ${included})
      expand(${included} inner)
      string(APPEND expanded "\n/* ==== ${included} ==== */\n${inner}")
    endif()
  endwhile()
  set(${result} "${expanded}${text}" PARENT_SCOPE)
endfunction()

set_property(GLOBAL PROPERTY seen src/group/group.h) # the device client has no groups
expand(src/libdoc.c.in source)
file(READ "${root}/LICENSE" license)
file(WRITE "${OUT}/libdoc.c" "${source}\n/*\n${license}*/\n")

file(READ "${root}/include/doc/doc.h" header)
file(READ "${root}/include/doc/status.h" status)
string(REPLACE "#include <doc/status.h>\n" "${status}\n" header "${header}")
file(WRITE "${OUT}/doc.h" "${header}")
