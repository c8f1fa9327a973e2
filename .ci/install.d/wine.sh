# Wine runs the Windows tests, and MinGW builds the one library that this version of Wine lacks.
apt_install wine=8.0~repack-4 wine64=8.0~repack-4 gcc-mingw-w64-x86-64-win32=12.2.0-14+deb12u1+25.2+b1
