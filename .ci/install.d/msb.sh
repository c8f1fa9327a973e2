# The real msb program, from its makers' npm package. It loads the library in lib/ beside it.
if [ ! -x "$TOOLS/msb/bin/msb" ]; then
	mkdir -p "$TOOLS/msb"
	(
		cd "$TOOLS/msb" &&
			tar -xzf "$(npm pack --silent @superradcompany/microsandbox-linux-x64-gnu@0.6.18)" \
				--no-same-owner --strip-components=1 package/bin package/lib &&
			rm ./*.tgz && chmod +x bin/msb
	)
fi
export REAPER_TEST_MSB=$TOOLS/msb/bin/msb
