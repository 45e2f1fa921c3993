# bash completion for docctl(1)

# The values of a flag. Fails if the flag takes none.
_docctl_value() {
    local flag=$1 typed=$2 choices='' folder
    case $flag in
    -t | --type)
        choices='A AAAA ANY CAA CNAME DNSKEY DS HTTPS MX NAPTR NS PTR SOA SRV SSHFP SVCB TLSA TXT'
        typed=${typed^^}
        ;;
    --method) choices='fetch post get' ;;
    --format) choices='dns cbor' ;;
    --block-size) choices='16 32 64 128 256 512 1024' ;;
    --ttl-mode) choices='subtract doh-like' ;;
    --datagrams | --padding) choices='yes no' ;;
    --instance)
        for folder in /run/docd-*/; do
            [[ -d $folder ]] && folder=${folder%/} && choices+=" ${folder#/run/docd-}"
        done
        ;;
    --oscore | --edhoc | --group | --psk | --ca | --certificate | --private-key | --gateway | --public)
        compopt -o default 2>/dev/null
        ;;
    --sort) choices='name heard queries bytes refusals' ;;
    --kind) choices='edhoc oscore psk' ;;
    --state-directory | --folder) compopt -o dirnames 2>/dev/null ;;
    --address | --dns | --domains | --bootstrap | --interface | --firewall-mark | --timeout | --proxy) ;;
    *) return 1 ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$typed")
    return 0
}

_docctl() {
    local typed=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local verbs='query status health statistics devices show-cache flush-caches monitor log-level
                 reload doctor keygen device gateway-key discover link resolvconf'
    local connection='--oscore --edhoc --group --psk --ca --certificate --private-key --address
                      --bootstrap --interface --firewall-mark --timeout'
    local flags='--instance --help --version' choices='' verb='' i

    # bash splits --flag=value into three words.
    [[ $typed == = ]] && typed=''
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    _docctl_value "$previous" "$typed" && return

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i - 1]} == --instance || ${COMP_WORDS[i - 1]} == = ]] && continue
        [[ " $verbs " == *[[:space:]]"${COMP_WORDS[i]}"[[:space:]]* ]] && verb=${COMP_WORDS[i]} && break
    done
    case $verb in
    '') choices=$verbs ;;
    query)
        flags+=" --type --ipv4 --ipv6 --no-search --dnssec --short --trace --json $connection
                 --unprotected --method --format --block-size --proxy --confirmable --ttl-mode
                 --datagrams --padding --state-directory"
        ;;
    discover) flags+=" --json $connection" ;;
    devices) flags+=' --json --sort' ;;
    status | health | statistics | show-cache | monitor | doctor) flags+=' --json' ;;
    link)
        flags+=' --json --dns --domains'
        [[ $previous == link ]] && choices='set revert unprotected'
        ;;
    log-level)
        flags+=' --json'
        [[ $previous == log-level ]] && choices='err warning notice info debug'
        ;;
    device)
        flags+=' --c-header --gateway --kind --public --folder'
        [[ $previous == device ]] && choices='add revoke init'
        ;;
    gateway-key)
        flags+=' --folder'
        [[ $previous == gateway-key ]] && choices='rotate retire'
        ;;
    keygen)
        flags+=' --c-header --gateway'
        [[ $previous == keygen ]] && choices='oscore psk edhoc group'
        ;;
    esac
    [[ $typed == -* ]] && choices=$flags
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$typed")
}

complete -F _docctl docctl
