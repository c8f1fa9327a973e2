package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

const backendGuide = "docs/guides/backend.md"

// Links to other sites are not followed.
func TestEveryLinkLeadsSomewhere(t *testing.T) {
	all := pages(t)
	for name, p := range all {
		for _, link := range p.links() {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := os.Stat(filepath.Join(rig.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which is not there", name, link)
			} else if hasAnchor && !slices.Contains(all[target].anchors(), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", name, link, target)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	all := pages(t)
	links := append(all["README.md"].links(), "README.md")
	for name := range all {
		if !slices.Contains(links, name) {
			t.Errorf("the README's index lacks %s", name)
		}
	}
}

func TestNoTableCellIsLong(t *testing.T) {
	const most = 25
	for name, p := range pages(t) {
		for _, cell := range p.cells() {
			if words := len(strings.Fields(cell)); words > most {
				t.Errorf("%s has a cell of %d words, and %d is the most:%s", name, words, most, cell)
			}
		}
	}
}

func TestEveryReasonIsExplained(t *testing.T) {
	var manual strings.Builder
	for _, p := range pages(t) {
		manual.WriteString(p.prose())
	}
	reasons := regexp.MustCompile(`Reason = "(.*)"`).FindAllStringSubmatch(strings.Join(sources(t, "core/ledger"), ""), -1)
	if len(reasons) == 0 {
		t.Fatal("core/ledger declares no reasons")
	}
	for _, reason := range reasons {
		if !strings.Contains(manual.String(), "`"+reason[1]+"`") {
			t.Errorf("no page has the reason %s", reason[1])
		}
	}
}

// The example is built and tested by others.
func TestTheBackendGuideBeginsWithTheExample(t *testing.T) {
	const example = "examples/reaper-plugin-tempdir/main.go"
	if page(read(t, backendGuide)).blocks("go")[0] != read(t, example) {
		t.Errorf("the first program in %s differs from %s", backendGuide, example)
	}
}

// The guide may leave a field out.
func TestTheBackendGuideShowsTheSDKsOwnTypes(t *testing.T) {
	var declared, shown []string
	for _, source := range sources(t, "sdk") {
		declared = append(declared, declarations(t, source)...)
	}
	for _, block := range page(read(t, backendGuide)).blocks("go") {
		if strings.HasPrefix(block, "type ") {
			shown = append(shown, declarations(t, "package sdk\n"+block)...)
		}
	}
	if len(shown) == 0 {
		t.Fatal("the guide shows no types")
	}
	for _, declaration := range shown {
		if !slices.Contains(declared, declaration) {
			t.Errorf("package sdk has no %s", declaration)
		}
	}
}

func TestTheContributorsRuleIsARealOne(t *testing.T) {
	rule := page(read(t, "CONTRIBUTING.md")).blocks("go")[0]
	if !strings.Contains(strings.Join(sources(t, "core/internal/decide"), ""), rule) {
		t.Errorf("package decide lacks:\n%s", rule)
	}
}

// sources returns a package's files, without its tests.
func sources(t *testing.T, pkg string) (texts []string) {
	files, err := os.ReadDir(filepath.Join(rig.Root(), pkg))
	rig.Check(t, err)
	for _, file := range files {
		if name := file.Name(); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			texts = append(texts, read(t, path.Join(pkg, name)))
		}
	}
	return texts
}

// declarations spells out each type of a file: a struct field by field, and any other whole.
func declarations(t *testing.T, source string) (lines []string) {
	file, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
	rig.Check(t, err)
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.TypeSpec)
		if !ok {
			continue
		}
		var parts []string
		switch declared := spec.Type.(type) {
		case *ast.StructType:
			parts = members(declared.Fields)
		case *ast.InterfaceType:
			parts = []string{strings.Join(slices.Sorted(slices.Values(members(declared.Methods))), "; ")}
		default:
			parts = []string{types.ExprString(declared)}
		}
		for _, part := range parts {
			lines = append(lines, spec.Name.Name+": "+part)
		}
	}
	return lines
}

func members(list *ast.FieldList) (lines []string) {
	for _, field := range list.List {
		if len(field.Names) == 0 {
			lines = append(lines, types.ExprString(field.Type))
		}
		for _, name := range field.Names {
			lines = append(lines, name.Name+" "+types.ExprString(field.Type))
		}
	}
	return lines
}
