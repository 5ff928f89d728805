from kgrl_cli.main import main

main()
