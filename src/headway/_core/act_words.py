"""The part of the lexicon that tells acts, receipts and undoing. Its conventions are those of `lexicon`."""

from typing import Final

from headway._core.lexicon import Pattern, byte_pattern, words

# Words in the name of a tool, of an action or of a command.

SENDS: Final = words(
    "send resend sendmail notify broadcast publish senden sende enviar envoyer invia", ["sendSms"], ["sender"]
)
PAYS: Final = words(
    "pay repay reimburse purchase withdraw donate disburse remit settle bezahlen pagar payer erstatten reembolsar",
    ["pay_bill"],
    ["payload"],
)
BOOKS: Final = words("reserve rebook enroll enrol buchen reservar reserver", ["reserve_table"], ["reserved"])
CREATES: Final = words("create provision erstellen anlegen crear creer criar", ["createJiraIssue"], ["creator"])
TRADES: Final = words("buy sell", ["buy_shares"], ["buyer"])
"""Games have these too, so they are read as `CREATES` are."""
VERBS_OR_NOUNS: Final = words(
    "post reply forward tweet invite comment announce share escalate refund charge transfer wire payout deposit book "
    "schedule rsvp",
    ["refund", "slack_post_message"],
    ["refunds"],
)
VERBS_IF_FIRST: Final = words(
    "email mail text sms message dm fax page alert order ship bill invoice tip credit", ["email_customer"], ["emails"]
)
MAKES: Final = words(
    "add new make open file place submit issue raise insert log record register launch process initiate "
    "trigger execute request dispatch capture renew grant give apply confirm leave write report generate",
    ["place_order"],
    ["orders"],
)
"""These are acts only with one of `MONEY` or `THINGS`."""
ADDS: Final = words("add insert submit", ["add_task"], ["launch_task"])
"""These are acts with one of `RECORDS` too."""
MONEY: Final = words(
    "payment refund charge transfer wire payout deposit withdrawal transaction money fund credit reimbursement trade "
    "purchase expense voucher coupon gift stock shares crypto refunds charges transfers payouts credits",
    ["make_payment"],
    ["make_plot"],
)
THINGS: Final = words(
    "order invoice booking reservation appointment meeting event reminder ticket issue incident case claim bug story "
    "comment review reply email mail sms notification invitation customer contact lead deal subscriber subscription "
    "shipment delivery courier technician pickup ride return application instance vm orders invoices comments emails",
    ["open_ticket"],
    ["open_page"],
)
RECORDS: Final = words(
    "task calendar account user record row entry card note post page message form", ["create_task"], ["create_box"]
)
"""A task that is launched or a page that is opened is no act, so these count only when created or added."""
NOTICES: Final = words("note comment reminder notice email message", ["send_payment_reminder"], ["pay"])
"""A name that ends with one of these only tells of a payment."""
FOLLOWS_WORK: Final = words("publish review pr mr comment", ["request_review"], ["send_mail"])
"""These are rightly done again after each round of edits."""
OTHER_VERBS: Final = words(
    "get read list search find fetch view show lookup look check count describe retrieve query browse download load "
    "inspect verify validate preview estimate calculate compute convert translate parse format render summarize "
    "classify analyze simulate test draft compose update edit modify change set patch put move mark save upload sync "
    "upsert ensure wait poll watch monitor listen run",
    ["get_order", "email_search"],
    ["issue_refund"],
)
ASKING: Final = words(
    "status state info detail history policy option availability eligibility quote rate fee balance summary "
    "template stat exist body inbox total score tracking by",
    ["refund_status"],
    ["refund_order"],
)
"""After a word that may be a noun, these show that it is one."""
NOT_OUTSIDE: Final = words(
    "ui key keystroke input stdin signal click mouse tab window browser terminal shell tmux pane repl command "
    "directory dir folder editor workbook worksheet slide plot chart diagram cell shape node layer frame rectangle "
    "circle mesh object scene element branch commit worktree sandbox container session context snapshot screenshot "
    "checkpoint agent subagent teammate handoff todo memory thought progress heartbeat ping typing query search "
    "completion embedding prompt token port serial packet test action battery "
    "build deployment backup job scroll wakeup connection mqtt draft",
    ["send_key", "create_directory", "transfer_to_agent"],
    ["send_invoice"],
)
"""What an agent works on or with. Doing the same to these twice is its everyday work."""
NO_ACT: Final = Pattern(
    r"^transfer (?:\w+ )?to (?!account)|^text to |^post process|^(?:go|skip|step|seek|fast|navigate) forward"
    r"|^(?:pr|mr) create|(?:create|transfer) file|file transfer|^send request|^mobile ",
    ["transfer to billing", "text to speech", "post process", "go forward", "pr create", "create file", "send request"],
    ["transfer to account", "text customer", "mail forward", "send file"],
)
"""These only sound like acts. `gh pr create` opens a pull request for each branch, and a forge refuses a second."""
UNDOES: Final = words(
    "cancel cancelled canceled cancellation delete deleted remove void voided revoke abort reverse reversal undo "
    "rollback terminate destroy deprovision recall retract unsend unbook unschedule unpublish unenroll unsubscribe "
    "release discard trash archive archived close closed drop purge clear reset stornieren cancelar annuler eliminar",
    ["void_payment"],
    ["list_events"],
)
REVERSES: Final = words("refund buy sell deposit withdraw", ["sell_shares"], ["pay_bill"])
"""These acts undo others."""
SWITCHES: Final = words(
    "cd pushd export switch use select login activate", ["switch_account", "cd repo"], ["user_info"]
)
"""After one of these, the same words may reach another account or project."""
SCOPES: Final = words(
    "account project workspace organization org tenant team user profile repo repository environment region",
    ["switch_account"],
    ["export_report"],
)
"""A tool that switches says to what."""
KEEPS: Final = words(
    "add update edit set label tag assign attach link share write save log record", ["tag_instance"], ["scrap"]
)
"""These work on a thing and leave it standing."""

# Arguments.

REASON_KEYS: Final = words(
    "reason reasoning justification rationale explanation thought why", ["refund_reason"], ["description"]
)
NOTE_KEYS: Final = words("note comment memo description message", ["internal_note"], ["amount"])
"""Beside what a payment is for, these are remarks too. Without it, they may be all that tells two payments apart."""
PAID_FOR_KEYS: Final = words("order invoice charge bill booking payment transaction", ["order_id"], ["account"])
SUBJECT_KEYS: Final = words(
    "body text message content title subject summary name start time date slot quantity", ["start_time"], ["priority"]
)
"""Without one of these, the reason is the subject, as in a ticket that has only a customer and a reason."""
RETRY_KEYS: Final = words("idempotency nonce", ["idempotencyKey"], ["key"])
ADDRESS_KEYS: Final = words(
    "to recipient payee beneficiary iban phone channel empfaenger destinatario destinataire", ["to_address"], ["total"]
)
AMOUNT_KEYS: Final = words("amount betrag monto importe montant", ["amount_cents"], ["limit"])
FILE_KEYS: Final = words("attachment file filename filepath path media", ["attachment_path"], ["profile"])
AGENT_KEYS: Final = words("agent subagent teammate worker helper session pane", ["agent_id"], ["user_id"])
PERSON_KEYS: Final = ADDRESS_KEYS | words("id user email customer contact number", ["user_id"], ["mood"])
TEXT_KEYS: Final = frozenset("message text content body".split())
TELLING: Final = TEXT_KEYS | words(
    "send reply notify notification desktop user title level type priority sound",
    ["send_notification"],
    ["post_tweet"],
)
"""A call whose name and keys have only these words has no address, so it talks to the agent's own user or terminal."""
TOOL_KEYS: Final = frozenset(("tool_name", "toolName", "tool"))
"""A tool that calls other tools names them so."""
GIVEN_ID: Final = Pattern(
    r"^(?!\d{4}-\d\d-)[a-z_.-]*+\d[\w.-]*+$", ["ev_7", "1712.0042"], ["2026-05-15", "last 2 days"]
)
NUDGE: Final = Pattern(
    r"(?i)^\W{0,3}(?:(?:please|ok|okay|yes|good|thanks)\W{1,3})?(?:(?:yes|no|y|ok|next|status|retry|ping)\W{0,3}$"
    r"|(?:continue|go on|go ahead|carry on|keep going|proceed|try again"
    r"|any (?:update|progress|news)"
    r"|still working).{0,30}$)",
    ["Continue.", "Please go on with the next file"],
    ["Nothing is due today.", "Your parcel is on its way."],
)
"""Each of these answers something new, though the words are the same."""

# Commands and requests.

SCRIPT_VERBS: Final = words("send notify pay refund charge book reserve", ["send_invoice.py"], ["gradlew publish"])
"""The name of any other program must have one of these."""
METHODS: Final = ("GET", "POST", "PUT", "PATCH", "DELETE")
SERVICES: Final = words(
    "gh glab jira linear stripe twilio slack aws az gcloud doctl hcloud himalaya gog gcalcli",
    ["gh issue create"],
    ["docker create"],
)
MAILERS: Final = words("mail mailx sendmail mutt msmtp swaks", ["mail -s Hi ada"], ["make"])
INTERPRETERS: Final = words("python python3 node bash sh ruby php", ["python a.py"], ["mypy a.py"])
HTTP_CLIENTS: Final = words("curl wget http https xh", ["curl -d a b"], ["ssh a"])
POSTS: Final = Pattern(
    r"\s(?:-X ?|--request[ =]|--method[ =])?['\"]?POST\b|^(?!.*\s(?:-X|--request|-G\b|--get)).*\s"
    r"(?:-[a-zA-Z]{0,3}d|-F|--data[\w-]{0,12}|--json|--form|--post-data)[ ='\"]",
    ["curl -XPOST a", "curl -sd '{}' a", "http POST a"],
    ["curl -X PUT -d a b", "curl -G -d q=1 a", "curl a"],
)
CHANGES_BY_HTTP: Final = Pattern(
    r"\b(?:POST|PUT|PATCH|DELETE)\b|\s(?:-[dFT]\b|--data|--json|--form)",
    ["curl -X PUT a", "curl -d a b"],
    ["curl -s a"],
)
FORGE_POSTS: Final = Pattern(
    r"^gh api (?!.*(?:-X|--method)[ =]?(?:GET|PUT|PATCH|DELETE))(?=.*\s(?:-[fF]|--(?:raw-)?field|--input)\s)"
    r"(?:-\S++ \S++ )*+/?(\S++)",
    ["gh api repos/a/b/issues -f title=Slow", "gh api -X POST /repos/a/b/issues -f title=Slow"],
    ["gh api repos/a/b/issues", "gh api -X GET search/issues -f q=slow"],
)
"""With a field and no other method, `gh api` posts to this path."""
URL: Final = Pattern(
    r"https?://(?:[^\s/@'\"]{1,200}@)?([^\s/'\"?]{1,200}+)([^\s'\"?]{0,300}+)",
    ["curl https://a.example/b"],
    ["curl $URL/b"],
)
OWN_HOST: Final = Pattern(
    r"^[^.]*+$|^[\d.]++$|[$\[{:]|\.(?:local|localhost|test|internal|lan|svc)$|\b(?:dev|staging|sandbox|preview|httpbin)[.-]",
    ["localhost", "10.0.0.5", "app.test", "shop.example:8443", "staging.shop.example"],
    ["api.shop.example"],
)
"""A server that the agent is likely to be working on."""
ASKS_BY_POST: Final = words(
    "graphql dispatches rpc jsonrpc mcp login auth oauth token chat generate predict inference filter eval "
    "retry rerun next refresh",
    ["/oauth/token"],
    ["/v1/refunds"],
)
ASKING_BODY: Final = Pattern(
    r"\b(?:query|q|model|prompt|jsonrpc|filters?)\\?[\"']? ?[:=]", ['{"query": "a"}', "q=a"], ['{"amount": 4}']
)
REHEARSAL: Final = byte_pattern(
    r"--help\b|--dry-?run|--endpoint-url|stripe trigger|(?i:dry_?run\W{1,3}true)",
    ["gh issue create --help", '"dryRun":true'],
    ['"dry_run":false'],
)
UNSEEN_CONTENT: Final = Pattern(
    r"\$(?!\(cat <<)[\w({]|-file\b|file://|\s-F\s|(?<!<)<(?!<)|\|\s*+(?:\w*mail|gh)|[\s'\"=][@/]\w",
    ["gh issue create --body-file a.md", "mail ada < a.txt", "gh pr comment 4 -b /retest"],
    ["gh issue create -t 'Slow start'"],
)
"""What it sends comes from a file or a variable, or is an order to a bot, so after an edit it is something else."""

# Answers.

_NOTHING = r"""(?!["']?[:=] ?(?:null|none|false|0|\[\]|\{\}|""|''))"""
_DONE_WORD = r"(?:\w{1,12} ){0,2}(?:\w{2,20}ed|sent|paid|made|valid|available|enough|possible|go through)\b"
_CAME_TO_NOTHING = r"(?:failed|rejected|declined|cancell?ed|voided|expired|bounced|undelivered|returned)\b"
NOT_DONE: Final = byte_pattern(
    # At the start of the answer, at the start of a word, and anywhere. So grouped, most bytes are passed over quickly.
    r"^(?:\W{0,3}(?:please\b|[45]\d\d [a-z])|\W*+false\W*+$)"
    r"|\b(?=[a-z])(?:(?<!\b0 )(?<!no )(?<!without )(?:errors?|fail(?:ed|ure)|declined|rejected|denied|refused|bounced"
    r"|undeliver\w++|unsuccessful|insufficient|unavailable|unauthori[sz]ed|forbidden|exceed(?:ed|s)|expired|conflict"
    r"|missing|aborted|skipped|duplicate|throttled|blocked|timeout|timed out|sold out|fully booked|out of stock)"
    rf"\b{_NOTHING}|n(?:ot|ever) {_DONE_WORD}"
    r"|no(?:thing| \w{1,20}) (?:was |were |has been )?(?:sent|paid|made|\w{2,20}ed|available|left)\b"
    r"|already\b|must\b|limit\b(?!\W{0,2}[:,])|busy\b|nicht\b|no se\b|não\b"
    r"|(?:ok|success|sent|paid|booked|created|delivered|accepted)[\"']?: ?false|requires?_[a-z])"
    rf"|n't {_DONE_WORD}|try ?again|retry.?(?:later|after)|call \w{{0,9}} {{0,2}}again"
    r"|too (?:many|large|long|soon)|rate.limit|sorry|can't|is (?:taken|full)|dry.run"
    r"|http\S{0,4} [45]\d\d\b|status[\"':= ]{1,4}[45]\d\d\b|code[\"':= ]{1,4}[45]\d\d\b"
    # It waits for something from the caller or a person.
    r"|please (?:provide|choose|confirm|specify|retry)\b|is required|are required|_required\b(?!.?:)"
    r"|(?:requires?|needs?|awaiting|pending|waiting for)[ _](?:\w{1,12} )?(?:confirmation|approval|action|auth)"
    r"|fehlgeschlagen|abgelehnt|échec|Échec|refusé|rechazad|falh|не удал|未能|无法|できません|실패",
    ["card declined", "the mail was not sent", '{"sent": false}', "http 402", "needs your confirmation"],
    ['{"rejected": []}', "1 sent, 0 failed", "refund issued", "412"],
)
DONE: Final = byte_pattern(
    r"\b(?:success(?:ful|fully)?|succeeded|sent|delivered|queued|accepted|posted|published|forwarded|replied|notified"
    r"|invited|paid|refunded|charged|transferred|issued|placed|booked|reserved|scheduled|confirmed|created|added|opened"
    r"|filed|submitted|ordered|registered|enrolled|dispatched|processed|initiated|recorded|logged|emailed|shared"
    r"|escalated|granted|credited|complete|completed|done|received|filled|shipped|renewed"
    r"|bought|purchased|sold|withdrawn|deposited|donated|reimbursed|tweeted|on its way)\b"
    r"|\bthank|\bconfirm(?:ation (?:code|number)|ée?|ad[ao])|\bok[\"']?: ?true"
    r"|gesendet|erstellt|gebucht|erfolgreich|envoy|créé|enviad|cread|criad|inviat|тправлен|оздан|спешно|成功|已发送|已创建"
    r"|しました|完了|완료|✓|✅|ausgeführt|bestätigt|emitid|realizad",
    ["email sent successfully.", '{"ok": true}', "已发送"],
    ["the lamp costs 40", "sentence"],
)
SENTENCE: Final = byte_pattern(
    r"^[a-z][^\s:={]*+(?: [^\s:={]++){3}",
    ["the market opens in 840 minutes"],
    ['{"id": 7, "text": "one two three four"}', "order id: 7 for a lamp", "rf-1001"],
)
"""A sentence may mention any number, so only a word such as "sent" makes it a receipt."""
DELIVERED: Final = byte_pattern(
    r"(?s)^.{0,80}?(?:\b(?:sent|delivered|queued|posted|accepted|notified|scheduled)\b|message.{0,20}success|[\xc3-\xed](?<!\xe2))"
    r"|(?:\b|_|message)s?id_?[\"']?[:=]|\"(?:ok|success|ts)\":",
    ["your mail was sent to ada", '{"to": "ada", "id": 7}'],
    ["ported module m12 and added its tests"],
)
"""Word that a message has gone, or text in another language, which may be."""
TERMS: Final = byte_pattern(
    r"\b(?:cannot|can't|must|already|limit|awaiting|pending|waiting)\b",
    ["booked. it cannot be moved", "placed, awaiting confirmation"],
    ["booked. the card was declined"],
)
"""After word that the thing was done, these give its terms and are no failure."""
BAD_STATUS: Final = byte_pattern(
    rf"(?s)^(?:(?!status|state).)*+(?:status|state)\W{{1,4}}{_CAME_TO_NOTHING}",
    ['{"id": "o7", "status": "rejected"}', "state: undelivered"],
    ['{"status": "paid", "attempts": [{"status": "failed"}]}'],
)
"""The first status in a record says that the act came to nothing."""
FELL_THROUGH: Final = byte_pattern(
    rf"^[^.{{\n]{{0,60}} (?:(?:was|has been) {_CAME_TO_NOTHING}|expired|bounced)|mailer-daemon|undeliverable",
    ["order 7 was cancelled", "error: the code has expired", "from: mailer-daemon"],
    ["error: no such order", "the request failed"],
)
"""So does the first sentence of a later answer, or a mail that came back."""
NO_RECEIPT: Final = byte_pattern(
    r"^\W{0,4}(?:i(?:'ve|'m| )|pass\b)|\d passed"
    r"|\b(?:sub-?agent|agent_?id|teammate)|'s inbox|\"(?:results|hits|matches|choices)\": ?\[",
    ["i added the parser", "message sent to porter's inbox", '{"results": [{"id": 7}]}'],
    ["invoice 7 sent"],
)
"""Another agent's reply, word that one has been told, a test's result, or what a search found."""
HOST_IDS: Final = byte_pattern(
    r"(?:request|trace|span|chunk|correlation|session|run)[ _-]?id\W{1,4}[\w-]++"
    r"|(?:exit(?:ed with)?|return)[ _]?code\W{1,4}\d++"
    r"|(?:wall time|token count)\W{1,3}[\d.]++(?: seconds)?|\d{4}-\d\d-\d\d(?:[t ][\d:.]++z?)?",
    ["chunk id: c15549", "2026-05-15t12:00"],
    ["message id: 7"],
)
NEW_ID: Final = byte_pattern(
    r"(?:(?:id_?|\bts|number|\bref|reference|confirmation(?:[ _]code)?|receipt|\bkey|\bpnr)[\"']? ?[:=] ?[\"']?"
    r"|#|\bid (?=\S*\d))"
    r"(?!null|none|true|false)([\w-]{1,80}+(?:\.\d++)?)|[a-z]/(\d{1,12}+)(?![\w/.-])|^\W{0,3}(\d{1,20}+)\W{0,3}$"
    r"|[a-z] (\d{3,20}+)(?![\w/:-]|[.,]\d| ?(?:eur|usd|ms|%))"
    r"|(?<![\w./-])((?=[\w-]{0,40}\d[\w-]{0,40}\d)(?=[\d_-]{0,40}+[a-z])[\w-]{5,80}+)(?![./]\w)",
    ['{"id": 15}', "refund rf-1001", "https://a.example/issues/41", "00000300"],
    ["40.00 eur", "plots/2023_visits.png", "python3"],
)
