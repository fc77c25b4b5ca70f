"""Every word list and pattern for reading calls and answers. Most come with text that they fit and don't.

Patterns for answers work on lower-case UTF-8. Only ASCII is lowered, so other words are given without their capital.
Every quantifier is bounded, or possessive from the start of a word, so each search takes linear time. It is several
times as quick if each branch opens with a plain character.
"""

import re
from typing import AnyStr, Final, Generic

from headway._core.lazy import lazy


class Pattern(Generic[AnyStr]):
    """Compiled on first use, as most processes need few of them."""

    def __init__(self, source: AnyStr, fits: list[str], but_not: list[str]) -> None:
        self.source: AnyStr = source
        self.fits, self.but_not = fits, but_not

    @lazy
    def regex(self) -> re.Pattern[AnyStr]:
        return re.compile(self.source)

    def cut_from(self, text: AnyStr) -> AnyStr:
        return self.regex.sub(text[:0], text)


class Words(frozenset[str]):
    """The examples are names or commands, which are split into words."""

    fits: list[str]
    but_not: list[str]


def words(text: str, fits: list[str], but_not: list[str]) -> Words:
    made = Words(text.split())
    made.fits, made.but_not = fits, but_not
    return made


def byte_pattern(source: str, fits: list[str], but_not: list[str]) -> Pattern[bytes]:
    return Pattern(source.encode(), fits, but_not)


# Words in the name of a tool or of an action.

CHANGING: Final = words(
    "write edit multiedit create update delete remove replace insert append patch apply set add move rename copy save "
    "upload install commit merge put modify archive mark assign close fix format cancel",
    ["search_replace", "findAndFix"],
    ["read_file", "editor"],
)
SENDING: Final = words("send reply post notify broadcast publish forward", ["slack_post_message"], ["list_posts"])
POINTING: Final = words("click tap", ["browser_click"], ["type"])
ACTING: Final = words(
    "click tap press type fill select hover drag scroll swipe navigate goto act spawn start launch restart stop kill "
    "agent subagent delegate dispatch schedule generate enqueue submit toggle task transfer handoff back",
    ["sessions_spawn", "Task"],
    ["execute_code"],
)
LOOKING: Final = words(
    "read view get list ls cat search find grep glob fetch show lookup look describe explain inspect snapshot "
    "screenshot extract check count status poll wait await watch monitor output log logs",
    ["web_search", "getOrder"],
    ["deploy"],
)
WAITING: Final = words("poll wait await watch monitor output sleep pause delay", ["BashOutput"], ["list_jobs"])
IDLING: Final = words("noop echo sleep pause delay todo todos todowrite", ["TodoWrite", "sleep"], ["write"])
SHELLS: Final = words("bash sh shell exec execute terminal run command cmd powershell", ["Bash"], ["tracker"])
JOBS: Final = words("job task process build run deployment pipeline agent command", ["job_status"], ["git_status"])
PLANS: Final = Pattern(
    r"^(?:(?:update|write|set|manage) (?:plan|todos?(?: list)?)|todos? (?:write|update))$",
    ["update plan", "todo write"],
    ["update plan price"],
)
NOTES: Final = Pattern(
    r"^(?:think|(?:sequential ?)?thinking|task (?:create|update)|report (?:intent|progress)|scratchpad)$",
    ["think", "task update"],
    ["update task owner"],
)
MOVING_ON: Final = words(
    "next more scroll swipe press key keys step stepi nexti continue skip undo redo pop lpop rpop shift drop "
    "dequeue take claim consume receive drain oldest downgrade rollback increment advance roll draw",
    ["git stash drop", "claim_job", "Load more"],
    ["get_order", "pytest"],
)
SCROLLING: Final = words("scroll swipe wheel", ["scroll_down"], ["next_page"])
TIMING: Final = words("time hyperfine bench benchmark ping latency", ["time make"], ["timeout 5 make"])
COUNTING: Final = words("count len llen length size total wc du", ["count_rows", "redis-cli llen jobs"], ["./tick"])
RECORDS: Final = words("log logs journalctl dmesg", ["kubectl logs api", "get_logs"], ["login"])
TYPING: Final = words("stdin", ["write_stdin"], ["write_file"])
READS_A_TERMINAL: Final = Pattern(r"^read (?:\w++ )*(?:bash|shell|terminal)$", ["read bash"], ["read bash history"])
ASKS_A_PERSON: Final = Pattern(
    r"\b(?:ask|prompt|consult|handoff to) (?:the |a |for )?(?:user|human|person|operator|customer)\b"
    r"|\bask (?:for )?(?:follow ?up |clarifying )?(?:questions?|clarification|confirmation|approval|permission)$"
    r"|^(?:(?:request|get|collect|await) )?(?:user|human) (?:input|confirmation|approval|assistance|clarification)$"
    r"|^request (?:input|confirmation|clarification)$|^(?:ask|askuser|questions?|questionnaire|clarify|elicit|human)$",
    ["ask user question", "request user input", "ask followup question", "questionnaire", "message ask user"],
    ["get user", "create question", "update user input"],
)

# OpenClaw's own tools, which its preset must know as OpenClaw does.

OPENCLAW_SHELLS: Final = ("exec", "bash")
KNOWN_POLLS: Final = ("command status",)
KNOWN_ACTIONS: Final = {
    **{("process", action): "poll" for action in ("poll", "log")},
    **{("message", action): "send" for action in ("poll", "sticker", "upload-file")},
}

# The names of arguments.

COMMAND_KEYS: Final = ("command", "cmd", "commands", "chars", "keystrokes")
CODE_KEYS: Final = ("code", "script")
ACTION_KEYS: Final = ("action", "operation", "op", "method", "kind")
PATH_KEYS: Final = frozenset("path file_path filePath target_file absolute_path notebook_path file".split())
REPLACED_KEYS: Final = ("old",)
"""How the name of a text to be replaced begins."""
CONTENT_KEYS: Final = frozenset(
    "content contents file_text new_string new_str newString new_text newText new_source new edits patch diff "
    "code_edit".split()
)
REMARK_KEYS: Final = frozenset(
    "description explanation justification rationale reason reasoning thought thoughts task_progress purpose".split()
)
"""What a model says about a call. Beside a command, so are the next ones."""
COMMAND_REMARK_KEYS: Final = frozenset("title intent goal note comment summary why label".split())
INPUT_KEYS: Final = frozenset(
    "stdin input text message prompt query body data args arguments cwd workdir directory dir_path".split()
).union(COMMAND_KEYS, CODE_KEYS, PATH_KEYS, CONTENT_KEYS)
"""What a command works on, however much it reads like a remark."""
DURATION_KEYS: Final = frozenset(
    "seconds secs ms milliseconds time timeMs duration delay timeout timeout_ms timeoutMs yield_time_ms".split()
)
WAIT_KEYS: Final = ("wait", "block", "blocking", "wait_for_completion")
PROSE: Final = Pattern(
    r"^[^\W\d]\S{0,40}+(?: \S{1,40}+){2,30}$|^[^\x00-\x7f]{4}.{0,60}$",
    ["Check the build again", "检查构建状态"],
    ["/srv/my app", "main"],
)
QUERY_KEYS: Final = frozenset("q query queries search search_query search_term term keyword keywords question".split())
"""Even one word under such a key is a wording. Under another key, it picks out a thing."""
SENTENCE: Final = Pattern(r"^[^/~]\S*+ ++\S|[\u3040-\u9fff]{2}", ["all done", "查询馆藏"], ["/srv/my app", "main"])
EXACT_KEYS: Final = frozenset("pattern regex regexp glob sql expression selector xpath".split()) | PATH_KEYS
FORMULA: Final = Pattern(r"[<=>{}*|\\]|\w\(|^(?:SELECT|select) ", ["total > 0", "len(a)"], ["opening hours (today)"])
"""In a pattern, a formula or a statement, as under those keys, every character may matter."""
AMOUNT_KEY: Final = Pattern(
    r"(?i)^(?:(?:max|num|n)_?(?:results|items|hits|matches|rows|lines|chars|tokens)|(?:head_?)?limit|(?:top_?)?k|top_?n"
    r"|lines|tail|head|page_?size|per_?page|timeout\w{0,8})$",
    ["max_results", "head_limit", "topK"],
    ["page", "offset", "max_price"],
)
TERM: Final = byte_pattern(
    r"(?:\w++|[\xc2-\xdf][\x80-\xbf])++(?:[./@-]\w++)*+|[\xe3-\xed][\x81-\xbf][\x80-\xbf]|[\xe4-\xed]\x80[\x80-\xbf]"
    r"|(?:[\xe0\xe1][\x80-\xbf]{2})++",
    ["app.py", "да", "好"],
    ["... !", "。"],
)
FILLERS: Final = frozenset(
    b"a an the of for in on at to from by with about and or is are was be do does did i my me we our you your it its "
    b"this that what which how where can please any some s".split()
)
"""Words that do not change what a query is about."""
PAGE_NUMBER: Final = byte_pattern(
    r"((?:page|offset|start|skip|cursor|from|line)\w{0,10}+[\\\"':= ]{1,4}|sed -n \W?|tail -n \+)\d[\d,]{0,20}+",
    ['{"page":31}', "curl 'x/orders?offset=200'", "sed -n '900,950p' a.py"],
    ['{"ticket":31}'],
)

# Shell commands and scripts.

IDLE_PROGRAMS: Final = words(
    "echo printf true : date sleep start-sleep wait pwd whoami cd clear done fi", ["echo hi"], ["make"]
)
LOOKING_PROGRAMS: Final = words(
    "cat head tail less nl ls tree find fd grep egrep rg sed awk wc sort uniq cut tr diff stat file which du df ps "
    "pgrep jq xxd od strings view open search scroll goto",
    ["rg todo"],
    ["python a.py"],
)
CHANGING_PROGRAMS: Final = words("mv cp rm rmdir mkdir touch ln chmod chown tee patch", ["rm a"], ["ls"])
EDITOR_PROGRAMS: Final = words("edit create insert append str_replace apply_patch", ["edit 3:5"], ["cat a"])
GIT_LOOKS: Final = words("status log diff show grep blame ls-files rev-parse", ["git log"], ["git push"])
GIT_CHANGES: Final = words(
    "add am apply checkout cherry-pick clean commit merge mv pull rebase reset restore rm stash switch",
    ["git add a"],
    ["git log"],
)
SENDING_SUBCOMMANDS: Final = words("create comment send post publish", ["gh issue create"], ["gh issue list"])
SHELL_LOOPS: Final = ("until ", "while ", "for ")
MAY_BLOCK: Final = ("tail", "wait")
"""Of the programs that only look or do nothing, those that can wait."""
WRAPPERS: Final = Pattern(
    r"^(?:[\s({]++|\w{1,60}+=\S*+|(?:sudo|env|time|nice|nohup|xargs|command|exec|do|then)(?: -\S++)*+(?=\s)"
    r"|timeout(?: -\S++)*+ \d\S*+)++",
    ["timeout 5 make", "CI=1 sudo make"],
    ["timer start", "make"],
)
GIT_OPTIONS: Final = Pattern(r"^git(?: -[Cc] \S++| --?\S++)++", ["git --no-pager log", "git -C app log"], ["git log"])
_HEAD_OR_TAIL = r"\| ?(?:head|tail)(?: -[nc]| --lines)?[ =]?-?\d*+(?! ?\+)(?= *+(?:$|[;&|]))"
CLIPPING: Final = Pattern(
    rf"{_HEAD_OR_TAIL}| (?:{_HEAD_OR_TAIL}|2>&1|2>/dev/null|-(?<=head -|tail -)(?:[nc] ?)?\d++"
    r"|-(?:[ABC] ?|-(?:tail|lines|limit|max-count)[ =]|(?:First|Last|Tail) )\d++)",
    ["make | tail -20", "head -n 5 a", "grep -A3 a b", "docker logs --tail 50 a"],
    ["tail -n +20 a", "seq 20"],
)
"""What only says how much of an output to show."""
SHORT_FLAGS: Final = Pattern(r" -[a-zA-Z]{1,4}(?= |$)", ["ls -la"], ["find . -newer a"])
WRITES: Final = Pattern(
    r">(?<![-=>]>)>?+ ?+(?![&=]|/dev/)|^(?:sed|perl) (?:-\w{1,8} ){0,3}-\w{0,3}i|^(?:\S++ ){1,3}install(?: |$)"
    r"| -delete\b",
    ["echo a > b", "sed -i s/a/b/ c", "pip install a"],
    ["make 2>&1", "tail install.log", "ls >/dev/null"],
)
SCRIPT_WRITES: Final = Pattern(
    r"\.write(?:_text|_bytes|lines|File\w{0,4})?\(|, ?(?:mode=)?\\?['\"][wa]b?\\?['\"]",
    ["open('a', 'w')", "Path('a').write_text(b)"],
    ["print(a > 0)"],
)
IDLE_SCRIPT: Final = Pattern(
    r"^(?:\s*+(?:import time|(?:print|console\.log|(?:time\.)?sleep)\((?:[\d.]++|'[^']*+'|\"[^\"]*+\")\));?)++\s*+$",
    ["print('step 3')", "import time; time.sleep(5)"],
    ["print(total)"],
)
SLEEPS: Final = Pattern(
    r"\b[Ss]leep[ (](?:-\w{1,12} )?(?:(\d{1,9}+(?:\.\d{1,9}+)?)([mh]\b)?|\$)"
    r"|(?:setTimeout\([^;]{1,60}?, ?|[wW]ait_?[fF]or_?[tT]imeout\()(\d{1,9})",
    ["sleep 2m", "await new Promise(r => setTimeout(r, 5000))"],
    ["grep sleep a.py"],
)
BLOCKS: Final = Pattern(
    r"^(?:\S++ ){0,4}(?:wait|watch|--wait|--watch|--follow)(?:[ -]|=(?!false)|$)|^(?:wait-|inotifywait|pg_isready -t)"
    r"|^(?:\S++ ){0,3}(?:rollout status|(?:tail|logs) -[fF])",
    ["kubectl wait job/a", "gh run watch 7", "wait-on tcp:3000", "kubectl rollout status deploy/a"],
    ["cat waiting.txt", "kubectl delete a --wait=false"],
)
USES_UP: Final = Pattern(
    r"HEAD[~^]|(?is:\b(?:delete|update)\b.{1,300}\blimit \d)",
    ["git reset HEAD~1", "DELETE FROM a LIMIT 1000"],
    ["SELECT * FROM a LIMIT 5"],
)

# Noise in an answer. A match takes in the separator before it, because `re` can skip ahead to a leading class.

_VALUE = r"""\[?["']?[\w.:+=/-]{1,128}+"""
_ASSIGNED = r"""["']?[ ]?[:=][ ]{0,2}""" + _VALUE
_NUMBER = r"\d{1,20}+(?:[.,]\d{1,20}+)?"
_TIME_UNIT = (
    r"(?:[nmu]?s|µs|(?:mil+i|mi[ck]ro|nano)?s+e[ckg](?:[ou]nd[a-z]{0,3})?s?|min(?:u[ut]+[a-z]{0,2})?s?)\b"
    r"|(?:милли)?сек|мс|мин|毫秒|ミリ秒|밀리초|秒|초|分钟|ثانية|सेकंड"
)
_CLOCKS = "|".join(
    [
        r"\d{4}[-/]\d\d[-/]\d\d[t ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?z?",
        r"\d{1,3}+:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?!\d)",
        r"(?<!\.)[012]?\d\.[0-5]\d\.[0-5]\d(?= uhr|(?<=\d\d\.\d\d\.\d\d)(?![.\d]))",
        r"\d\d?+ ?h ?\d\d(?: ?min)?(?: ?\d\d ?s?)?\b",
        r"\d\d?+(?:時|时|点|시) ?\d\d?+(?:分|분)(?: ?\d\d?+(?:秒|초))?",
        r"1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?(?![\d\t]| ?[a-z]{0,2}b| rows)",  # Unix time, unless it is a size.
        rf"(?:\d{{1,4}}+[hm] ?){{0,2}}{_NUMBER} ?(?:{_TIME_UNIT})",
        r"0x[0-9a-f]{6,16}\b",
        r"\d{1,9}+(?:st|nd|rd|th)? (?:times?|attempts?|retries|tries)\b(?![=:]\S)",
    ]
)
_LABELLED = "|".join(
    [
        r"(?:request|req|trace|span|correlation|chunk|call|event|ray|run|invocation|execution)"
        rf"""[ _-]?id\b["']?[ ]?[:=#]?[ ]{{0,2}}{_VALUE}""",
        rf"(?:nonce|etag|ts|timestamp|idempotency_?key|sent_?at|created_?at|updated_?at|delivered_?at){_ASSIGNED}",
        rf"(?:elapsed|duration|latency|uptime|idle|took|waited|runtime|time|retry.?after)[a-z_]{{0,12}}+"
        rf"[\"':= ]{{1,4}}{_NUMBER}",
        r"line \d{1,12}+:|(?:in|out) ?\[\d{1,9}+\]",  # A shell or a notebook numbers the commands that it is given.
        r"(?:pid|ppid|pgid|(?:attempt|retry|retries|try|poll|repeat)s?(?:_?count)?)[\"':=# ]{1,4}\d{1,12}+",
    ]
)
_PLAIN_WORD = r"[a-z]++(?:[(.,/)\n]| [b-hj-z])"  # Most words are, and this one test spares them all the others.
NOISE: Final = byte_pattern(
    rf"[^a-z0-9\n](?=[a-z0-9])(?!{_PLAIN_WORD})(?:(?=\d)(?:{_CLOCKS})|(?=[a-z]{{2}})(?:{_LABELLED}))",
    [
        " 10:05:33",
        " 03.31.06 uhr",
        " 14時05分",
        " 1,5 sekunden",
        " 36 мс",
        " request_id: req_7",
        " in[4]",
        " 1700000000",
    ],
    [" 45 files", " 1600000000 bytes", " version 1.12.30", " 10.20.30.40", " 3 sections"],
)
IDS: Final = byte_pattern(
    r"[^a-z0-9\n](?=[a-z_-]{0,40}+\d)(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<==)[\w-]{24,}+"
    r"|(?=[a-z0-9]{7,64}+(?![a-z0-9]))(?:[a-z]*+\d++[a-z]++\d[a-z0-9]*+|(?=\d*+[a-f])[0-9a-f]++(?![a-z])))",
    [" 2ce2e117de9539c0", " x7k2m9qp"],
    [" python3", " 12345678"],
)
RANDOM_LETTERS: Final = byte_pattern(
    r"\b(?=[A-Za-z0-9]{8,64}+\b)(?=[A-Z0-9]*+[a-z])(?![A-Z]{0,5}+[a-z]{2,}+(?:[A-Z][a-z]{2,}+|[A-Z]{2,5}+(?![a-z]))*+\d*+\b)"
    r"(?=\w[a-z0-9]*+[A-Z])\w++",
    ["xKqPzWmaBtRe", "kqpzWmaBtR"],
    ["LoadInvoice", "getUserName", "PERMISSION", "HTTPServer"],
)
"""This one is for text that has not been lowered."""
RECEIPT_IDS: Final = byte_pattern(
    rf"([^a-z0-9](?:to|recipient|route|channel|chat|target|user|account|thread)(?:_?id)?{_ASSIGNED})"
    rf"|(?:ids?|receipt|file_?key){_ASSIGNED}|(?:#| id )[\w-]{{1,64}}+|(?<=[a-z])/\d{{1,20}}+(?!\S)",
    ['"messageid": 1001', "x.test/issues/41"],
    ["3 files changed"],
)
"""The group is an address, which says where it went and so is no noise."""
FAILURE_DETAILS: Final = byte_pattern(
    r"[^a-z0-9](?:(?:line|column|char|position|offset)[\"':=# ]{1,4}\d{1,12}+|tmp\.?\w{6,12}+"
    r"|(?:kwargs|arguments|args|input|input_value|params)\"?[:=\s]{1,6}\{(?:[^{}]++|\{[^{}]*+\})*+\})",
    [" at position 494", '"/tmp/tmpk2j4h5g6/a.py"', ' arguments: {"a": {"b": 1}}'],
    [" expected 3, got 2"],
)
STEP_COUNTER: Final = byte_pattern(r"step[\"':=# ]{1,4}\d{1,6}+", ["step 12/50"], ["two steps"])
STATUS_BAR: Final = byte_pattern(
    r"(?:batter[yi]|akku|signal|wi-?fi|电量|電池)[^\d\n]{0,24}\d{1,3}+", ["battery 81 percent"], ["battery pack"]
)
_ADS = "|".join(rf"{word}(?<!\w{word})\b" for word in "sponsored advert advertisement promoted anzeige".split())
ADVERT: Final = byte_pattern(
    rf"(?:{_ADS}|ad(?<!\wad): |广告)[^\n<\"]{{0,100}}+", ["sponsored: city breaks"], ["load: 3"]
)
HANDLES: Final = byte_pattern(
    rf"(?:thread|session|conversation|response|completion|context|snapshot)[ _-]?id{_ASSIGNED}",
    ['"threadid": "th_41"'],
    ['"order_id": 41'],
)
"""A host's name for an exchange, which may be new each time."""
SCORES: Final = byte_pattern(
    r"(?:score|similarity|relevance|distance|confidence|rank)\w{0,12}+[\"':= ]{1,4}[\d.]++|\b0\.\d{2,}+",
    ['"score": 12.5', "(0.83) refunds.md"],
    ["costs 10.50"],
)
PART_BORDERS: Final = byte_pattern(
    r'\n|\}(?:, ?[{\[]|\])|"(?:, ?[{\[]|\])|\], ?[{\[]|\[[{"]|\.(?<=[a-z]\.) ', ['{"a":1},{"b":2}', "no. ask"], ["a, b"]
)
NUMBERED_FILE: Final = byte_pattern(r"\d[\w-]{0,40}+\.[a-z]{2,4}\b", ["shots/page-17.png"], ["version 1.12"])
ELEMENT_IDS: Final = byte_pattern(
    r"ref=[\w-]{1,12}+|uid=[\w-]{1,12}+|@e[\w-]{1,12}+|\[\d{1,5}+\](?=[ -]{0,3}(?:<|button|link|text))",
    ["[ref=e12]", "[31]<button>"],
    ["items[3] = 4"],
)
ITEM_BORDERS: Final = byte_pattern(r'(?:\}|"), ?[{"]', ['{"a":1},{"a":2}', '["a", "b"]'], ["a, b"])
ITEM_NUMBERS: Final = byte_pattern(r"\n \d{1,2}\. ", ["\n 2. second hit"], ["\n 2.5 times"])
_SET_APART = r"(?:\[[^\n]{1,120}?\]++|<[^\n]{1,120}>|\([^\n()]{1,120}\)|[-=#*]{2,}+[^\n]{1,120}?[-=#*]{2,}+)"
OPENING_ASIDE: Final = byte_pattern(
    rf"^\s{{0,4}}+(?!\[[\"{{])(?:[\w@.-]{{0,20}}+ ?\[[^\n\]]{{1,60}}\]++(?=[:$#> ])|{_SET_APART}(?=\n))(?=\s*+\S)",
    ["out[3]: 4", "[op x7]\nok", "--- call 7 ---\nok"],
    ["[only this]", '["a", "b"]\nok'],
)
CLOSING_ASIDE: Final = byte_pattern(
    rf"\n {{0,4}}+{_SET_APART}\s{{0,4}}+\Z",
    ["ok\n<usage>1200 tokens</usage>", "ok\n(call 7)"],
    ["ok\n7 rows"],
)
CLOSING_TAG: Final = byte_pattern(r"</([\w-]{1,40}+)>\s{0,4}+\Z", ["</usage>\n"], ["</b> and more"])
METER: Final = byte_pattern(
    r"\b(?:context|tokens?|credits?|cost|quota|budget)\b[^\n\d]{0,24}\d|\d[\d,.k]{0,12}+ (?:tokens|credits)"
    r"|^\s?#\d{1,9}+\s*+$|\d[\])]? ?[$>] ?$",
    ["context: 1200 of 200000", "1,200 tokens used", "#12", "me@box [12]$ "],
    ["1200 rows"],
)
SHARE_DONE: Final = byte_pattern(r"\d ?%|\d/\d", ["[ 45%]", "[120/9000]"], ["[7]"])
DATA: Final = byte_pattern(
    r"(?<![A-Za-z0-9+/_=-])[A-Za-z0-9+/_-]{120,}+={0,2}|\[attachment [a-z]{8,24}\]",
    ["QUJD" * 40, "[attachment ghjkmnpqrs]"],
    ["a short word"],
)
PICTURE: Final = byte_pattern(
    r"(?i:image|base64|png|jpe?g|screenshot|\[attachment )|iVBOR|/9j/|UklGR|R0lGOD|JVBER",
    ['{"type": "image"', "iVBORw0K"],
    ["ACGTACGT"],
)
FIGURE: Final = byte_pattern(r"(?<![a-z\d.])-?\d[\d,]{0,15}+(?:\.\d{1,9}+)?", ["loss 0.25", "1,200 rows"], ["python3"])
WORD: Final = byte_pattern(
    r"[a-z_]{2,}+|(?:[\xc2-\xdf][\x80-\xbf])++|[\xe0-\xf4][\x80-\xbf]++", ["ok", "да", "好"], ["1 + 2"]
)
"""In Chinese or Japanese, each character is taken for a word."""

# What an answer says.

ENVELOPE: Final = frozenset(
    b"output stdout stderr result results text content type data value response message status success error "
    b"code exit exit_code returncode return command process completed exited with null none true false empty "
    b"annotations no ok wall time chunk id original token count".split()
)
"""Words that hosts wrap around any answer."""
_PERSON = (
    r"(?:user|person|operator|human|owner|admin\w{0,9}|reviewer|approver|approval|permission|benutzer|utilisateur)"
)
_FORBIDDEN = (
    rf"(?:denied|blocked|rejected|declined|refused) by |{_PERSON}\b[^\n]{{0,50}}?"
    r"(?:reject|denied|declin|refus|cancel|abgelehnt|n't |\bnot (?!found|exist)|said no)|is not (?:allowed|permitted)"
    r"|(?:nothing was|was not|wasn't) (?:executed|run)\b|拒绝|拒否|тклон"
)
FORBIDDEN: Final = byte_pattern(_FORBIDDEN, ["the user rejected this call"], ["user not found"])
NOT_RUN: Final = byte_pattern(
    rf"sh: .{{0,40}}(?:syntax error|unexpected eof)|{_FORBIDDEN}",
    ["the user doesn't want to proceed", "bash: syntax error near", "用户拒绝了此操作"],
    ["1 failed, 3 passed", "user not found"],
)
FAILURE: Final = byte_pattern(
    r"traceback \(most|error(?::(?! \(?(?:none|null|empty))| -| in | executing| occurred|\": ?[\"{]\w)"
    r"|exception:|fatal:|usage:(?<![a-z] usage:)| failed:"
    r"|\"(?:ok|success)\": ?false|\"status\": ?\"(?:error|failed|blocked|denied)|failed to |unable to "
    r"|not found|no such (?:file|session|process|job)|permission denied|syntax error|invalid |cannot |could not "
    rf"|fehler:|erreur ?:|errore:|erro:|шибка|错误|失败|エラー|失敗|오류|{_FORBIDDEN}",
    ["error: no route", '{"ok": false}', "Ошибка: нет доступа"],
    ['{"error": null}', "0 errors", "error: (none)", "token usage: 900"],
)
BAD_EXIT: Final = byte_pattern(
    r"(?:exit(?:ed with)?[ _](?:code|status)|return[ _]?code)[\":=> ]{1,3}-?[1-9]", ["exit code 2"], ["exit code: 0"]
)
EXIT_1: Final = byte_pattern(r"code[\\\":=> ]{1,4}1\b", ['"exit_code": 1}'], ["exit code 127"])
PLAIN_NO: Final = byte_pattern(
    r"^\s*+(?:command|process) failed with exit (?:code|status) 1\.?\s*+$",
    ["command failed with exit code 1"],
    ["command failed with exit code 127"],
)
"""With no output, or from a command that only looks, this is how `grep` and `test` say no."""
FINDING: Final = byte_pattern(
    r"not found|\bno \w|not exist|not defined|unknown|assert|\bfailed [a-z]++[/.:_]|traceback|:\d{1,6}+[:)]"
    r"|nicht gefunden|introuvable|encontrad|不存在|未找到|見つかり|айден",
    ["no such file: a.py", "failed test_total", "a.py:12: error: bad type"],
    ["invalid query 'a b'", "could not parse 'a b'"],
)
"""A failure that tells something about what it names, so that another name is another finding."""
_BUSY = (
    r"(?:queued|busy|\w{0,20}in.progress|init:\d"
    r"|(?:runn|pend|process|wait|start|work|build|creat|deploy|provision|initializ|generat|load|terminat)ing)"
)
UNFINISHED: Final = byte_pattern(
    rf"(?:still |(?:status|state|phase)[\"':= ]{{1,5}}){_BUSY}|no new output|no (?:results?|output) yet|process running"
    r"|not (?:yet )?(?:ready|finished)|\"(?:done|ready|finished)\": ?false|check (?:back|again)"
    rf"|(?:\t|  )(?:container|pod)?{_BUSY}(?:\t|  | \d|/|\n|$)"
    r"|läuft noch|en cours|en curso|进行中|処理中|ыполняется",
    ['"state": "running"', "lint\tpending\t0", "task-7  running"],
    ["running the tests gave 3 failures"],
)
UNFINISHED_IF_SHORT: Final = byte_pattern(
    rf"(?:^\W{{0,4}}|\bis ){_BUSY}\W{{0,4}}$|in.progress|ing\.\.\.|\d% (?:complete|done)|\beta\b",
    ["pending", "40% complete"],
    ["3 pending reviews"],
)
TIMED_OUT: Final = byte_pattern(r"time[d_ ]{0,2}out", ["timed out waiting", '"timed_out": true'], ["no such session"])
PASSING: Final = byte_pattern(
    r"(?:^\W{0,4}|(?:http(?:/[\d.]{1,3})?|status|code|error|returned|responded|response)(?: with)?\W{1,5}[e]?)"
    r"(?:429|50[234]|529)\b(?![.,]\d)|\b(?:429|50[234]) (?:client|server) error"
    r"|too many requests|rate.?limit(?:ed|error|.{0,12}(?:exceed|reach|hit|error))|throttl(?:ed|ing)|slow ?down"
    r"|bad gateway|gateway time|(?:service|temporarily|currently) ?unavailable|overloaded|(?:server|service) is busy"
    r"|temporary (?:failure|error)|etimedout|econnreset|eai_again|socket hang up|connection.?(?:was )?reset"
    r"|(?:connect|connection|read|request|socket|handshake|network|i/o|upstream|err)[ _]?time[d_ ]{0,2}out"
    r"|curl: \(28\)|(?<!and )(?<!then )(?:try again|please retry)(?! with| using)|retry.?(?:after|later|in \d)"
    r"|später erneut|réessayer plus tard|de nuevo más tarde|稍后[再重]试|繁忙|しばらくして|овторите (?:попытку )?позже",
    ["503 service unavailable", "http 429", "npm error code e502", "read timed out", "busy, try again in a minute"],
    ["line 503: bad name", "connection refused", "fix the path and try again", "test_rate_limit failed"],
)
"""A failure says that it will pass."""
OPENS_AS_FAILURE: Final = byte_pattern(
    r"^\W{0,4}(?:\w{0,30}(?:error|exception)|fatal|failed|http|429|50[234])",
    ["error: timed out", "503 service unavailable"],
    ["10:02 error: timed out"],
)
LASTING: Final = byte_pattern(
    r"(?:command|process|execution|script|tests?) (?:\S{1,40} )?(?:timed out|was killed|exceeded)|assert|\d failed"
    r"|invalid|not a valid|not found|incorrect|is required|syntax ?error|insufficient.quota",
    ["command timed out after 120s", "assert 503 == 200", "invalid date, try again"],
    ["request timed out"],
)
"""Whatever else it says, the command ran out of its own time, or the fault is the caller's."""
NO_SUCH_TOOL: Final = byte_pattern(
    r"(?:unknown|no such|unavailable|unrecognized) (?:tool|function)|is not a valid tool"
    r"|no tool (?:with that name|named)"
    r"|tool (?:named )?(?:\S{1,100} )?(?:is |was )?(?:not found|not available|not registered|does not exist)",
    ["tool google not found", "no such tool available: a"],
    ["the tool could not find it"],
)
NOTHING_FOUND: Final = byte_pattern(
    r"\b(?:no|0) (?:\w{1,20} ){0,4}(?:found|match|result|more)|\bno such |\b(?:past|beyond) the end|\[\]",
    ["no known flaws were found", "no such customer", '{"orders": []}'],
    ["found 3 matches"],
)
NO_OUTPUT: Final = b"no output"
RECEIPT: Final = byte_pattern(
    r"(?<!\")success|\b(?:done|\w{2,20}ed|sent|set|written)\b",
    ["the file has been updated"],
    ['{"status": "success", "output": "prove that you are human"}'],
)
STAMPED: Final = byte_pattern(
    r"duration|elapsed|took|latency|wall time|request.?id", ["took 3 ms"], ["leaves at 10:05"]
)
