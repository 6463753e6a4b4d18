from livefit.cli import main

main(prog_name="livefit")
