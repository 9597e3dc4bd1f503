// Millrace is an industrial IoT pipeline service. Run "millrace help" for its commands.
package main

import "github.com/millrace/millrace/cmd"

func main() { cmd.Main() }
