//! Tests which shell commands the bash policy allows and denies. The commands are only strings, and
//! none is run.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::error::OpaqueCommandError;
use super::*;

fn rule(action: BashRuleAction, pattern: &str) -> BashRule {
    BashRule { name: None, pattern: pattern.into(), action, enabled: true }
}

/// Returns the default rules, with all else allowed.
fn lenient_policy() -> BashPolicy {
    BashPolicy { default_behavior: DefaultBehavior::Allow, ..BashPolicy::with_default_rules() }
}

/// Returns the default rules and a list of what is allowed, with all else denied.
fn strict_policy() -> BashPolicy {
    let mut policy =
        BashPolicy { default_behavior: DefaultBehavior::Deny, ..BashPolicy::with_default_rules() };
    policy.rules.push(rule(BashRuleAction::Allow, r"^(ls|cat|echo|grep|wc|cd|git status)( |$)"));
    policy
}

/// Reads a table with one command on each line. `⏎` stands for a line break inside a command.
fn commands(table: &str) -> impl Iterator<Item = String> {
    table.lines().filter(|line| !line.is_empty()).map(|line| line.replace('⏎', "\n"))
}

/// Fails with all the commands whose reason for a denial, or lack of one, does not fit.
#[track_caller]
fn assert_denial_reasons(policy: &BashPolicy, table: &str, fits: impl Fn(Option<&str>) -> bool) {
    let judged = commands(table)
        .map(|command| (policy.evaluate(&command).map(|denial| denial.reason), command));
    let wrong: Vec<_> = judged.filter(|(reason, _)| !fits(reason.as_deref())).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

const ALLOWLISTED_COMMANDS: &str = r##"
ls
ls -la *.rs {a,b}.txt ~/x
cat a | grep -v 'x; rm y' | wc -l
cd src && ls || echo "rm -rf; sudo" &
echo '$(rm x)' '`rm x`' "\$(rm x)" \`rm\` '<(rm)' "<<" "(("
grep -r rm . # then rm `x`
echo a#b "it's" 'say "so' $'a\'b\n' é
echo $HOME "${HOME}/x" ${x:-none} ${#x} ${x%.*} "${a[0]}" $? $$ $((1 + (2 * $x)))
ls⏎⏎cat \⏎  a
(ls; { cat a; }) 2>&1
ls >/dev/null 2>/dev/null >&2 2>&-
cat < a
grep x <<< "some text"
if grep -q a b; then echo y; elif ls; then echo m; else echo n; fi
while grep -q a b; do ! ls; done
time git status
# nothing
"##;

const HARMLESS_COMMANDS: &str = r##"
rmdir build
git rm --cached x
timeout 5 git rm x
xargs -0 grep rm
find . -name rm -exec grep -l sudo {} + -o -print
command -v rm
FOO=1 ls
PATH=/tmp
env FOO="$x" python3 -c 'import os; print(1)'
./ls
lsof
ls; make
ls > out
echo x >> out
ls &> out
ls >& out
ls >| "$out"
cat <> out
{ ls; } > out
> out
for f in *.rs; do wc -l "$f"; done
for ((i = 0; i < 3; i++)); do ((n += i)); done
case $x in a | b) ls ;; *) cat a ;; esac
[[ -f a && $x =~ ^(a|b)$ ]] && [ -d b ]
names=(a b); echo "${names[@]}"
ls() { cat a; }
bash -euo pipefail scripts/check.sh -c
. .venv/bin/activate
printf '$(CC) x\n'
agac validate -a run
agac -q status -a "$name"
agac --workflows-dir run ls
"##;

const DENIED_COMMANDS: &str = r##"
rm
rm -rf x
r'm' x
"rm" x
\rm x
r\m x
r""m x
$'\x72m' x
$'\162\u006d' x
$"rm" x
r\⏎m x
RM x
/bin/rm x
../../bin/"rm" x
~/bin/rm x
A=1 B="a b" a[0]=2 rm x
2>/dev/null rm x
ls; rm x
ls & rm x
ls && rm x
ls || rm x
ls | rm x
ls |& rm x
ls⏎rm x
ls # c⏎rm x
ls # c \⏎rm x
echo a#b; rm x
echo ""#; rm x
echo '\'; rm x
echo "\\"; rm x
echo ${x:-a #b}; rm x
(rm x)
!(rm x)
{ ls; (cd a; rm x); }
! rm x
time -p rm x
coproc rm x
if rm x; then ls; fi
if ls; then ls; elif ls; then ls; else rm x; fi
while ls; do rm x; done
until rm x; do ls; done
env rm x
/usr/bin/env -i -u A -C/tmp --unset B - C=1 rm x
env --ch /tmp -- rm x
command -p rm x
builtin exec -a name rm x
nice -n 5 nohup rm x
nice -10 setsid stdbuf -o L ionice -c2 rm x
\time -f %e rm x
timeout -s KILL --kill-after=1 5 rm x
flock -w 1 lock busybox rm x
ls | xargs rm
ls | xargs -0rn1 -P 4 rm -f
ls | xargs -I {} rm {}
ls | xargs -is rm s
find . -exec rm {} \;
find . -exec ls {} + -execdir env rm {} ';'
sudo ls
sudo -u root ls
doas -u root rm x
chmod +x a
agac run -a x
agac -q run
agac retry -a x
agac chat --no-safe-mode -p x
agac --log-format json --workflows-dir=d 'next'
target/debug/agac clean -a x
uv run --with x agac assistant config disable
"##;

/// The headings of these commands are matched too, so the strict policy denies them before it
/// reaches `rm`.
const DENIED_IN_COMPOUND_BODY: &str = "
for f in a b; do rm $f; done
for ((i = 0; i < 2; i++)); do rm x; done
case a in b) ls ;; a) rm x ;; esac
f() { rm x; }; f
function f { rm x; }
";

const OPAQUE_COMMANDS: &str = r##"
echo `ls`
echo "`ls`"
echo $(ls)
echo "a $(ls)"
echo "'$(ls)'"
echo $\⏎(ls)
echo "$\⏎(ls)"
x=$(ls)
a=(1 $(ls))
ls > $(ls)
cat <<< $(ls)
echo ${x:-$(ls)}
echo "${x:-'$(ls)'}"
echo ${a[`ls`]}
echo ${ ls; }
echo ${!x}
echo ${x@P}
echo ${a[}${a[}${a[}${a[}${a[}${a[}${a[}${a[}
echo $((1 + $(ls)))
echo $((ls) )
echo $((ls); (ls))
echo $[1]
(( $(ls) ))
((ls) )
( (ls) )
( ( ls ) )
x='a[$(ls)]'; echo $((x))
for x in 'a[$(ls)]'; do ((x)); done
[[ 'a[$(ls)]' -eq 1 ]]
printf -v 'a[$(ls)]' 1
declare -i x='a[`ls`]'
env BASH_ENV='$(ls)' ls
ls >&'$(ls)'
case $(ls) in a) ;; esac
cat <<END⏎a⏎END
cat <<-'END'⏎a⏎END
cat <(ls)
ls > >(cat)
eval ls
command 'eval' ls
sh -c ls
/bin/bash -lc ls
bash -e -o pipefail -c ls
bash --norc +c ls
bash "$flag" ls
zsh '-c' ls
fish --command=ls
env A=1 dash -ec ls
busybox sh -c ls
find . -exec sh -c ls \;
ls | xargs sh
echo ls | sh
echo ls | bash -s x
echo ls | bash -
echo ls | bash /dev/stdin
bash <<< ls
bash < script
source /dev/stdin <<< ls
env -S 'ls -l'
env --split='ls -l'
flock lock -c ls
su -c ls
sudo -s
watch ls
trap ls EXIT
alias a=ls
hash -p /bin/ls a
$x a
"$x" a
${x}s a
l$x a
"$@"
/bin/l? a
/bin/l[s] a
*
{ls,a}
l{s..s} a
{fd}>a ls
~-
$'ls\0x'
env $x
timeout $x ls
ls | xargs env
ls | xargs -I% % a
find . -exec {} \;
agac $x
agac ru?
echo run | xargs agac
time -- ls
! time ! ls
echo \$'a\'; ls #'
a=(1)#; ls
[[ a =~ ( #) ]]; ls⏎) ]]
echo 'open
echo "open
ls &&
(ls
if ls; then
ls 99999999999>a
"##;

#[test]
fn ordinary_commands_pass() {
    for table in [ALLOWLISTED_COMMANDS, HARMLESS_COMMANDS] {
        assert_denial_reasons(&lenient_policy(), table, |reason| reason.is_none());
    }
}

#[test]
fn under_default_deny_only_the_list_passes_and_writes_no_file() {
    assert_denial_reasons(&strict_policy(), ALLOWLISTED_COMMANDS, |reason| reason.is_none());
    assert_denial_reasons(&strict_policy(), HARMLESS_COMMANDS, |reason| reason.is_some());
}

#[test]
fn a_deny_rule_matches_however_the_command_is_written() {
    let is_by_rule =
        |reason: Option<&str>| reason.is_some_and(|reason| reason.starts_with("the rule"));
    assert_denial_reasons(&lenient_policy(), DENIED_COMMANDS, is_by_rule);
    assert_denial_reasons(&lenient_policy(), DENIED_IN_COMPOUND_BODY, is_by_rule);
    assert_denial_reasons(&strict_policy(), DENIED_COMMANDS, is_by_rule);
    assert_denial_reasons(&strict_policy(), DENIED_IN_COMPOUND_BODY, |reason| reason.is_some());
}

#[test]
fn a_command_that_cannot_be_analysed_is_denied_whatever_the_rules() {
    let open =
        BashPolicy { rules: vec![rule(BashRuleAction::Allow, ".")], ..BashPolicy::default() };
    for policy in [open, strict_policy()] {
        assert_denial_reasons(&policy, OPAQUE_COMMANDS, |reason| {
            reason.is_some_and(|reason| reason.starts_with("the command"))
        });
    }
}

#[test]
fn the_first_enabled_match_decides() {
    let mut policy = BashPolicy::with_default_rules();
    policy.rules.insert(0, rule(BashRuleAction::Allow, r"^rm \w+\.tmp$"));
    policy.rules.push(rule(BashRuleAction::Deny, "> /etc/"));
    let reason =
        |policy: &BashPolicy, command| policy.evaluate(command).map(|denial| denial.reason);
    assert_eq!(reason(&policy, "rm   a.tmp"), None);
    assert_eq!(reason(&policy, "rm a.tmp; rm  b").unwrap(), "the rule `rm` denies `rm b`");
    // An allow rule sees only what was written.
    assert!(policy.evaluate("./rm a.tmp").is_some_and(|denial| denial.kind == DenialKind::Denied));
    assert_eq!(
        reason(&policy, "(ls) 2>&1 >'/etc'/x").unwrap(),
        "the rule `> /etc/` denies `ls 2>&1 > '/etc'/x`"
    );
    policy.rules[0].enabled = false;
    policy.deny_behavior = DenyBehavior::Block;
    assert!(policy.evaluate("rm a.tmp").is_some_and(|denial| denial.kind == DenialKind::Blocked));
}

#[test]
fn a_bad_pattern_is_named_and_lets_nothing_through() {
    let rules = vec![rule(BashRuleAction::Allow, "ls"), rule(BashRuleAction::Deny, "(rm")];
    let policy = BashPolicy { rules, ..BashPolicy::default() };
    let error = policy.validate().unwrap_err().to_string();
    assert!(error.starts_with("bash rule 2: `(rm` is not a regular expression: unclosed group"));
    assert!(policy.evaluate("ls").is_some());
}

/// Without the bounds, these overflow a stack or keep the parser busy for years.
#[test]
fn length_and_nesting_are_bounded() {
    let openings = [
        "( ",
        "(",
        "{ ",
        "if ",
        "! ",
        "coproc ",
        "f() { ",
        "case a in a) ",
        "${a:-",
        "${a[",
        "${a[}",
        "${a:b[}",
        "$((",
        "a[\"\"",
        "\"${a:-",
        "[[ ( ",
        "[[ a =~ (",
        "env ",
        "find -exec ",
        "[[ a && ",
    ];
    for opening in openings {
        for times in [65, 900, 100_000] {
            let command = opening.repeat(times) + "ls";
            assert!(lenient_policy().evaluate(&command).is_some(), "{opening} {times}");
        }
    }
    let wide = format!("[[ a{} ]]", " && a".repeat(990));
    let deep = "if a; then ".repeat(60) + "ls" + &"; fi".repeat(60);
    for command in [wide, deep, format!("echo '{}'", "((a[".repeat(3_000))] {
        assert_eq!(lenient_policy().evaluate(&command), None);
    }
}

/// Pieces of shell syntax, separated by `|`, from which random commands are built.
const FRAGMENTS: &str = "ls|rm|x|é|=|a=|a[|1|99999999999|-c|-|--|-I|env|xargs|find|-exec|+|sh|agac|\
    if|then|fi|for|in|do|done|case|esac|function|coproc|time|!|[[|]]|=~|[|]|{|}|{}|(|)|((|))|$|${|\
    $((|$'|\\x|\\|'|\"|#|~|*|,|..|:|@|;|;;|&|&&|<|>|>&|<<<|\n|\t|\r";

proptest! {
    #![proptest_config(Config {
        cases: 3_000,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_command_makes_the_parser_panic(
        pieces in prop::collection::vec(
            (prop::sample::select(FRAGMENTS.split('|').chain(["|"]).collect::<Vec<_>>()), any::<bool>()),
            0..12,
        )
    ) {
        let spaced = pieces.into_iter().flat_map(|(piece, has_space)| [piece, if has_space { " " } else { "" }]);
        if let Err(OpaqueCommandError(reason)) = parts::split_command(&spaced.collect::<String>()) {
            prop_assert!(!reason.starts_with("the parser failed"));
        }
    }
}
