#!/bin/sh
# Stands in front of rustc for the workspace's crates in `cargo xtask model`.
exec "$@" --cfg shuttle
