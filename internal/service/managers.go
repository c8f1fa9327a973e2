package service

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
)

// For returns this user's service on a system, as runtime.GOOS names it.
func For(system string) (Service, error) {
	home, err := os.UserHomeDir()
	switch {
	case err != nil:
		return Service{}, err
	case system == "linux":
		return systemd(home), nil
	case system == "darwin":
		return launchd(home), nil
	}
	return Service{}, fmt.Errorf("the service is for Linux and macOS; on %s, use `reaper run -b docker`", system)
}

const socketUnit = `# %s
[Unit]
Description=Docker's API, with reaper standing in for Ryuk

[Socket]
ListenStream=%s
SocketMode=0600
DirectoryMode=0700
RemoveOnStop=yes

[Install]
WantedBy=sockets.target
`

const serviceUnit = `# %s
[Unit]
Description=Remove what dead runs and test sessions left running
Requires=reaper.socket
After=reaper.socket

[Service]
ExecStart=%s
Restart=on-failure
# 2 is a wrong call, which no restart mends.
RestartPreventExitStatus=2
# The watchdogs of running tests outlive a restart.
KillMode=process

[Install]
WantedBy=default.target
`

func systemd(home string) Service {
	units := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "systemd", "user")
	socket := filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Getuid())), "reaper", "docker.sock")
	systemctl := func(words ...string) []string { return append([]string{"systemctl", "--user"}, words...) }
	return Service{
		Socket: socket,
		files: func(command []string) []File {
			var words []string
			for i, word := range command {
				if i > 0 { // In the program's own path, a variable is not expanded.
					word = strings.ReplaceAll(word, "$", "$$")
				}
				words = append(words, quoteForSystemd(word))
			}
			return []File{
				{filepath.Join(units, "reaper.socket"), fmt.Sprintf(socketUnit, signature, strings.ReplaceAll(socket, "%", "%%"))},
				{filepath.Join(units, "reaper.service"), fmt.Sprintf(serviceUnit, signature, strings.Join(words, " "))},
			}
		},
		start:  [][]string{systemctl("daemon-reload"), systemctl("enable", "reaper.socket", "reaper.service"), systemctl("restart", "reaper.service")},
		stop:   [][]string{systemctl("disable", "--now", "reaper.socket", "reaper.service")},
		reload: [][]string{systemctl("daemon-reload")},
	}
}

func quoteForSystemd(word string) string {
	escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(word)
	if word == "" || strings.ContainsAny(word, ` '";\`) {
		return `"` + escaped + `"`
	}
	return escaped
}

// An agent has no socket activation, since taking a socket from launchd needs cgo.
const agent = `<?xml version="1.0" encoding="UTF-8"?>
<!-- %s -->
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><true/>
	<key>AbandonProcessGroup</key><true/>
	<key>StandardErrorPath</key><string>%s</string>
</dict>
</plist>
`

func launchd(home string) Service {
	const label = "dev.reaper.serve"
	path, domain := filepath.Join(home, "Library", "LaunchAgents", label+".plist"), fmt.Sprint("gui/", os.Getuid())
	stop := [][]string{{"launchctl", "bootout", domain + "/" + label}}
	return Service{
		Socket: filepath.Join(home, ".reaper", "docker.sock"),
		files: func(command []string) []File {
			var words strings.Builder
			for _, word := range command {
				fmt.Fprintf(&words, "\t\t<string>%s</string>\n", html.EscapeString(word))
			}
			log := html.EscapeString(filepath.Join(home, "Library", "Logs", "reaper.log"))
			return []File{{path, fmt.Sprintf(agent, signature, label, words.String(), log)}}
		},
		reset: stop, start: [][]string{{"launchctl", "bootstrap", domain, path}}, stop: stop,
	}
}
