from satbrief.cli import main

main()
