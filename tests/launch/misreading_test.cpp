#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "io/error.h"
#include "io/files.h"
#include "launch/edit.h"

// Launch files that are easy to read wrongly: each is read right, or refused with its cause.
namespace speccast {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

class Misreading : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder.parent_path()); }

  LaunchReading read(const std::string& text) const {
    return read_launch_command(text, {folder, {{"gpu", "h100"}}});
  }
  std::string tp(const std::string& text) const { return read(text).inputs.text(col::tp); }
  std::string refusal(const std::string& text) const {
    try {
      read(text);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  }
  std::string printed(const std::string& text) const {
    return edit_launch_command(text, {{"max_seqs", "4"}}, {folder, {}}).text;
  }

  const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) /
                                       ("misreading-" + std::to_string(::getpid())) / "app";
  const std::string serve = "vllm serve qwen3-8b -tp ${TP:-1}";
  const std::string service = "services:\n  a:\n    image: vllm/vllm-openai\n    ";
};

TEST_F(Misreading, ValuesFromNearbyFilesAreNotPrinted) {
  for (const char* name : {".env", "site.sh"}) {
    write_file(
        folder / name,
        "M=qwen3-8b\nPW=made-up-1\nexport LMCACHE_URL=made-up-2\nMORE='--ssl-ciphers made-up-3'\n");
    const std::string text =
        printed(std::string("source ") + name + "\nA=x$PW vllm serve $M --root-path /$PW $MORE");
    EXPECT_THAT(text, Not(HasSubstr("made-up")));
    EXPECT_THAT(text, HasSubstr(R"(A=x"$PW" vllm serve qwen3-8b --root-path /"$PW")"));
  }
  for (const std::string& text :
       {service + "env_file: .env\n    command: --model qwen3-8b --root-path ${PW}",
        std::string("source .env\ncat > c.yaml <<E\nroot-path: $PW\nmax-num-seqs: 2\nE\nvllm serve "
                    "$M --config c.yaml"),
        std::string("export LMCACHE_URL=redis://:made-up@a\nvllm serve qwen3-8b "
                    "--otlp-traces-endpoint http://u:made-up@a/b")}) {
    EXPECT_THAT(printed(text), Not(HasSubstr("made-up")));
  }
}

TEST_F(Misreading, OnlyFilesWithinTheFolderAreTakenIn) {
  for (const char* name : {"../far.env", "far.env", "anaconda.env", "big.profile"})
    write_file(folder / name, "TP=4\n");
  std::filesystem::create_symlink("../far.env", folder / "link.env");
  for (const std::string name : {"../far.env", "link.env"}) {
    const LaunchReading reading = read("source " + name + "\n" + serve);
    EXPECT_EQ(reading.inputs.text(col::tp), "1");
    EXPECT_THAT(reading.notes, Contains(HasSubstr(name)));
  }
  for (const std::string name : {"anaconda.env", "big.profile"})
    EXPECT_EQ(tp("source " + name + "\n" + serve), "4");
}

TEST_F(Misreading, AManifestHasOneLimitOfFiles) {
  write_file(folder / "long.sh", "#" + std::string(60000, 'x'));
  std::string text = "containers:\n";
  for (int i = 0; i < 20; ++i) text += "- args: long.sh\n";
  EXPECT_THAT(refusal(text), HasSubstr("bytes in all"));
}

TEST_F(Misreading, ComposeFillsInFromDotenvAlone) {
  write_file(folder / "own.env", "TP=4\n");
  const std::string start = service + "env_file: own.env\n    command: ";
  EXPECT_EQ(tp(start + serve), "1");
  const LaunchReading meant = read(start + "--model qwen3-8b -tp $TP");
  EXPECT_EQ(meant.inputs.text(col::tp), "4");
  EXPECT_THAT(meant.notes, Contains(HasSubstr("set TP there too")));
  write_file(folder / ".env", "TP=2\n");
  EXPECT_EQ(tp(start + serve), "2");
  const std::string late = "[sh, -c, 'vllm serve qwen3-8b -tp $${TP:-1}']";
  EXPECT_EQ(tp(start + late), "4");
  EXPECT_EQ(tp(service + "command: " + late), "1");
  EXPECT_EQ(tp(service + "environment: [TP]\n    command: " + late), "2");
}

TEST_F(Misreading, Makefiles) {
  EXPECT_EQ(tp("cat <<E\nOptions:\n\tnone\nE\nif true; then\n\tTP=2\nelse\n\tTP=8\nfi\n" + serve),
            "2");
  const std::string rule = "up:\n\tvllm serve qwen3-8b -tp $(N)\n";
  EXPECT_EQ(tp("export N = 2\nN ?= 8\n" + rule), "2");
  for (const char* start :
       {"ifdef A\nN = 2\nendif\n", "include a.mk\nN ?= 2\n", "N = 2\nup: N = 4\n",
        "K = 1\nN = $(K)\nK = 2\n", "N = 2\nb:\n\tvllm serve qwen3-8b -tp 2\n"}) {
    EXPECT_THAT(refusal(start + rule), HasSubstr("make -n")) << start;
  }
}

TEST_F(Misreading, ADockerfilesStageHasOnlyItsOwnVariablesAndItsBases) {
  const std::string first = "ARG N=4\nFROM a AS one\nENV TP=8\n", last = "CMD " + serve;
  EXPECT_EQ(tp(first + "FROM b\n" + last), "1");
  EXPECT_EQ(tp(first + "FROM one\n" + last), "8");
  EXPECT_EQ(tp(first + "FROM b\nARG N\nENV TP=$N\n" + last), "4");
  EXPECT_EQ(tp("FROM b\nARG TP=2\n" + last), "1");
  EXPECT_THAT(refusal(first + last + "\nFROM b\n"), HasSubstr("last stage"));
}

TEST_F(Misreading, OnlyWhatIsInstalledPinsTheRelease) {
  const auto version = [&](const std::string& start) {
    return read(start + "\n" + serve).inputs.text(col::engine_version);
  };
  EXPECT_EQ(version("pip uninstall \\\n vllm==0.10.0"), "");
  EXPECT_EQ(version("pip install vllm==0.10.0; pip install -U vllm"), "");
  EXPECT_EQ(version("pip uninstall vllm==0.10.0 && pip install vllm==0.11.0"), "0.11.0");
}

TEST_F(Misreading, KServe) {
  const auto runtime = [](const std::string& size) {
    return "kind: ServingRuntime\nmetadata: {name: r" + size +
           "}\nspec: {containers: [{args: [-tp=" + size + "]}]}\n---\n";
  };
  const auto model = [](const std::string& more) {
    return "kind: InferenceService\nspec: {predictor: {model: {storageUri: 'hf://Qwen/Qwen3-8B', " +
           more + "}}}\n";
  };
  EXPECT_EQ(tp(runtime("2") + runtime("8") + model("runtime: r8")), "8");
  EXPECT_THAT(refusal(runtime("2") + runtime("8") + model("a: b")),
              HasSubstr("several ServingRuntimes"));
  const std::string pod =
      "---\nkind: Pod\nspec: {containers: [{command: vllm serve qwen3-8b -tp 2}]}";
  EXPECT_EQ(tp(model("modelFormat: {name: sklearn}") + pod), "2");
  EXPECT_THAT(refusal(model("a: b") + pod), HasSubstr("2 servers that differ"));
}

TEST_F(Misreading, PythonArgumentsGoOnOverLines) {
  const std::string call = "import vllm\nvllm.LLM('qwen3-8b', download_dir='a)'  # Or (b\n";
  EXPECT_EQ(tp(call + " if c\n else 'd,', tensor_parallel_size=2)"), "2");
  EXPECT_EQ(tp("import vllm\na = {'tensor_parallel_size': 1}\nvllm.LLM('qwen3-8b', **{**a, "
               "'tensor_parallel_size': 2})"),
            "2");
  EXPECT_THAT(refusal(call), HasSubstr("to their end"));
  EXPECT_THAT(refusal("non-default args: {'model': 'qwen3-8b', 'ten"), HasSubstr("to their end"));
}

TEST_F(Misreading, PythonSettlesOnlyWhatNeverChanges) {
  const std::string start = "import vllm\nn = 2\n",
                    call = "vllm.LLM('qwen3-8b', tensor_parallel_size=n)\n";
  EXPECT_EQ(tp(start + "if n == 2: pass\n" + call), "2");
  for (const char* change : {"n *= 2\n", "def f(n):\n  ", "if a: n = 4\n", "for n in b:\n  ",
                             "a, n = b\n", "with a as n:\n  ", "print(n := 4)\n"}) {
    EXPECT_THAT(refusal(start + change + call), HasSubstr("--tp")) << change;
  }
  const std::string list = "c = ['vllm', 'serve', 'qwen3-8b']\n";
  EXPECT_EQ(tp(start + list + "c += ['-tp', str(n)]\nprint(*c)\nrun(' '.join(c))"), "2");
  for (const std::string& text : std::vector<std::string>{
           call + call, list + "c = c + d", list + "if a:\n  c.append(d)", list + "run([*c, d])",
           "run(['vllm', 'serve', 'qwen3-8b'] + d)", "c = 'vllm serve qwen3-8b'\nc += d",
           "a = vllm.EngineArgs(model='qwen3-8b')\na.dtype = d",
           "k = dict(model='qwen3-8b')\nk.update(d)\nvllm.LLM(**k)"}) {
    EXPECT_THAT(refusal(start + text), HasSubstr("settings out")) << text;
  }
  for (const char* set :
       {"os.environ['NCCL_P2P_DISABLE'] = '1'\n", "os.environ.update(NCCL_P2P_DISABLE='1')\n"}) {
    EXPECT_THAT(refusal(start + set + call), HasSubstr("NCCL_P2P_DISABLE")) << set;
  }
  EXPECT_EQ(tp(start + "os.environ['NCCL_P2P_DISABLE'] = '0'\n" + call), "2");
}

TEST_F(Misreading, APythonDictThatOtherCodeGetsIsNotSettled) {
  const std::string start = "import vllm\nk = dict(model='qwen3-8b', tensor_parallel_size=2)\n",
                    call = "\nvllm.LLM(**k)";
  for (const char* reads :
       {"print(k)", "f(**k)", "f(k['model'])", "log.info('%s', k)", "f(json.dumps(k))",
        "a = k['model']", "f(args.k)", "f(k=1)", "if k: pass"}) {
    EXPECT_EQ(tp(start + reads + call), "2") << reads;
  }
  for (const char* shares :
       {"tune(k)", "a = tune(1, b=k)", "a = k", "tune([k])", "a = [k]", "a, b = k, j",
        "a = k if b else j", "for c in (k, j): pass", "f[0](k)", "setConfig(k)"}) {
    EXPECT_THAT(refusal(start + shares + call), HasSubstr("settings out")) << shares;
  }
}

}  // namespace
}  // namespace speccast
