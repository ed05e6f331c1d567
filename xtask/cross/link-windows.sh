#!/bin/sh
# Links for Rust's MSVC target without Microsoft's libraries: MinGW's start-up code and import
# libraries stand in for them. `cargo xtask test-windows` fills the folder GPUBRIDGE_WINDOWS_LIBS.
mingw=/usr/x86_64-w64-mingw32/lib
case " $* " in
*" /DLL "*) start="/entry:DllMainCRTStartup $mingw/dllcrt2.o" ;;
*) start="/entry:mainCRTStartup /subsystem:console $mingw/crt2.o" ;;
esac
# Rustc puts its own `rust-lld` on the linker's PATH. The system's C library comes before MinGW's
# additions, whose `fma` rounds wrongly.
exec rust-lld -flavor link "$@" -lldmingw /debug:none /alternatename:__image_base__=__ImageBase \
    "/libpath:$GPUBRIDGE_WINDOWS_LIBS" "$GPUBRIDGE_WINDOWS_LIBS/msvc_runtime.o" $start \
    $mingw/libmingw32.a $mingw/libucrt.a $mingw/libmingwex.a $mingw/libkernel32.a
