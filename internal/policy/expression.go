package policy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"irca/internal/strictjson"
)

// Limits on an expression. Cost is in CEL's units, of which a comparison takes one.
const (
	maxExpression = 16 << 10 // bytes
	maxCost       = 1_000_000
	maxRegexSize  = 1000 // instructions

	// assumedSize is the length of each string, list and map when the cost is estimated at load.
	assumedSize = 100
)

// environment is built at the first rule, so a process that has none never pays for it.
// Each field of caller is a variable, which makes a misspelt one an error at load.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("caller.node", cel.StringType),
		cel.Variable("caller.tenant", cel.StringType),
		cel.Variable("caller.channel", cel.StringType),
		cel.Variable("caller.roles", cel.ListType(cel.StringType)),
		cel.Variable("caller.actor", cel.StringType),
		cel.Variable("caller.purpose", cel.StringType),
		cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(maxExpression),
		cel.RegexProgramSizeLimit(maxRegexSize),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	)
})

// An Expression is a condition in CEL. It travels as its text, and is planned
// when it first runs, which in the gateway is never.
type Expression struct {
	text string

	once     sync.Once
	program  cel.Program
	err      error
	hasArgs  bool
	reads    []string // the arguments that it names
	literals []string // its strings, any of which it may compare with a key
}

func (e *Expression) String() string { return e.text }

// MarshalText implements encoding.TextMarshaler.
func (e *Expression) MarshalText() ([]byte, error) { return []byte(e.text), nil }

// UnmarshalText implements encoding.TextUnmarshaler. A text that does not compile denies each call.
func (e *Expression) UnmarshalText(text []byte) error {
	e.text = string(text)
	return nil
}

// compile checks an expression's syntax, types and estimated cost.
func compile(text string) (*cel.Env, *cel.Ast, error) {
	env, err := environment()
	if err != nil {
		return nil, nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, nil, explainIssue(issues.Errors()[0])
	}
	if kind := checked.OutputType().Kind(); kind != types.BoolKind && kind != types.DynKind {
		return nil, nil, fmt.Errorf("the expression gives %s, not true or false; write a comparison, with no quotes inside the YAML's own", checked.OutputType())
	}
	if len(ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.ComprehensionKind))) == 0 {
		return env, checked, nil // only loops can reach the limit, and the estimate is a third of a load's time
	}
	estimate, err := env.EstimateCost(checked, assumedSizes{})
	if err == nil && estimate.Max > maxCost {
		err = fmt.Errorf("the expression could cost more than %d with lists and strings of %d; nest fewer loops", maxCost, assumedSize)
	}
	return env, checked, err
}

func explainIssue(issue *cel.Error) error {
	what, _, _ := strings.Cut(strings.TrimPrefix(issue.Message, "Syntax error: "), " (in container")
	what, _, _ = strings.Cut(what, " expecting {")
	fix := `write CEL, as in args.amount <= 100 && args.currency == "EUR"`
	if strings.HasPrefix(what, "undeclared reference") {
		fix = "use args.NAME, or caller.node, .tenant, .channel, .roles, .actor or .purpose, and put text in quotes"
	} else if strings.Contains(what, noBreakSpace) {
		what, fix = "a no-break space (U+00A0)", "retype it as a plain space"
	}
	return fmt.Errorf("%.200s, at column %d of the expression; %s", strings.Join(strings.Fields(what), " "), max(issue.Location.Column(), 0)+1, fix)
}

type assumedSizes struct{}

func (assumedSizes) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: assumedSize}
}

func (assumedSizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

func (e *Expression) plan() {
	env, checked, err := compile(e.text)
	if e.err = err; err != nil {
		return
	}
	ast.PostOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		if literal, ok := x.AsLiteral().(types.String); ok {
			e.literals = append(e.literals, string(literal))
		}
		e.hasArgs = e.hasArgs || x.AsIdent() == "args"
		if x.Kind() == ast.SelectKind && x.AsSelect().Operand().AsIdent() == "args" {
			e.reads = append(e.reads, x.AsSelect().FieldName())
		}
	}))
	e.reads, e.literals = toSet(e.reads), toSet(e.literals)
	e.program, e.err = env.Program(checked, cel.CostLimit(maxCost), cel.CustomDecoratorV2(strictOperators),
		cel.OptimizeRegex(interpreter.MatchesRegexOptimization))
}

func (e *Expression) arguments() []string {
	e.once.Do(e.plan)
	return e.reads
}

func (e *Expression) readsArguments() bool {
	e.once.Do(e.plan)
	return e.hasArgs
}

func (e *Expression) holds(args strictjson.Value, caller *Caller) (bool, error) {
	if e.once.Do(e.plan); e.err != nil {
		return false, errors.New("a rule does not compile in this version of irca")
	}
	if kind := args.Kind(); kind != strictjson.Object && kind != strictjson.Absent && kind != strictjson.Null {
		return false, errors.New("they are not an object")
	}
	run := &evaluation{args: args, caller: caller, literals: e.literals}
	result, _, err := e.program.Eval(run)
	switch holds, isBool := result.(types.Bool); {
	case run.failure != nil:
		return false, run.failure
	case err != nil && strings.HasPrefix(err.Error(), "no such overload"):
		return false, fmt.Errorf("%s has the wrong type", cmp.Or(strings.Join(e.reads, " or "), "a value"))
	case err != nil:
		return false, err
	case !isBool:
		return false, errors.New("a value is neither true nor false")
	default:
		return bool(holds), nil
	}
}
