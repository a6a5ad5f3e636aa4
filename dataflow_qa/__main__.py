from dataflow_qa.cli.main import console_main

console_main()
