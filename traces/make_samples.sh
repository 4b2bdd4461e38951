#!/bin/sh
# Makes a full set of samples in the present formats, in a folder of your choice. For a new format version, add that one
# file here under a name of its own: those of released versions stay, for the format tests.
# It builds with musl, which keeps the trace small, in a folder whose name is the same everywhere.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
into=$(cd "${1:?name a folder for the samples}" && pwd)
mkdir /tmp/thermostat
trap 'rm -r /tmp/thermostat' EXIT
cd /tmp/thermostat
cp "$here"/../examples/thermostat/thermostat.c .
musl-gcc -g -O0 -static -Wl,--gc-sections -ffile-prefix-map="$PWD"=. thermostat.c -o thermostat
tracer record -o thermostat.golden --stdin "$here"/../examples/thermostat/readings.txt -- ./thermostat
tracer inject thermostat.golden -o thermostat.faulty var:name=sensor,on=write,hit=8,bit=7
tracer campaign thermostat.golden -o thermostat.db --model encoding --target filter --swap 0x09:0xc3
tracer plan thermostat.golden -o thermostat.toml
tracer campaign thermostat.golden -o classes.db --model mem --target coldest
cp "$here"/../tests/guests/races/two_locks.c .
musl-gcc -g -O0 -static -Wl,--gc-sections -ffile-prefix-map="$PWD"=. two_locks.c -o two_locks
tracer record -o two_locks.golden -- ./two_locks
tracer races two_locks.golden -o two_locks.failing
cp thermostat.golden thermostat.faulty thermostat.db thermostat.toml classes.db two_locks.failing "$into"
