// The Python release, and archives of either release.
#include "data/cifar/cifar.hpp"
#include "tests/data/records.hpp"
#include "tests/support/archives.hpp"

namespace engine::test {
namespace {

using namespace pickled;

struct Place : TempFolder {
  std::unique_ptr<DataSet> open(const std::string& name = "") const { return open_data_set((path() / name).string()); }

  void check_batch_refused(const std::string& bytes, const std::string& message) const {
    write("test_batch", bytes);
    check_refused(message, [this] { open()->count(Split::kTest); });
  }
  void check_archive_refused(const std::string& bytes, const std::string& message) const {
    write("archive", bytes);
    check_refused(message, [this] { open("archive")->count(Split::kTrain); });
  }
};

TEST_CASE_FIXTURE(Place, "the Python release gives the binary one's images, in both of NumPy's forms") {
  for (const ArrayForm form : {ArrayForm::kReconstruct, ArrayForm::kFromBuffer}) {
    for (const auto& [name, bytes] : python_release(2, 3, form)) write(name, bytes);
    check_usual_images(*open());
    check_usual_images(*open("cifar-10-batches-py"));
  }
  CHECK(open()->name() == "cifar10");
  CHECK(open()->class_names() == cifar::usual_class_names());
  write("cifar-10-batches-py/batches.meta", whole(dict({text("label_names"), list(Values(10, text("thing")))})));
  CHECK(open()->class_names() == std::vector<std::string>(10, "thing"));
}

TEST_CASE_FIXTURE(Place, "a bad pickled batch is named, and nothing in it runs") {
  const std::string good = cifar_batch(cifar_records(0, 2));
  check_batch_refused(good.substr(0, 5000), "test_batch: it is cut off or damaged: it has 5000 bytes");
  check_batch_refused("", "it is empty");
  check_batch_refused("<html>Not found</html>", "it is a web page");
  check_batch_refused(cifar_batch(""), "the test split is empty");
  check_batch_refused(cifar_batch(std::string(1 + kImageBytes, 10)), "image 0 has label 10");
  check_batch_refused(whole(dict({text("fine_labels"), list({})})), "it has no \"labels\"");
  check_batch_refused(whole(call(global("os", "system"), {text("true")})), "it needs Python to run os.system");
}

TEST_CASE_FIXTURE(Place, "an archive of either release gives the same images, under any name and from any depth") {
  for (const Files& release : {binary_release(2, 3), python_release(2, 3)}) {
    Files nested{{"__MACOSX/._test_batch.bin", "clutter"}};
    for (const auto& [name, bytes] : release) nested["../home/me/" + name] = bytes;
    for (const std::string& bytes : {gzip(tar(release)), tar(release), gzip(tar(nested)), gzip(gzip(tar(release)))}) {
      write("cifar (1).dat", bytes);
      check_usual_images(*open("cifar (1).dat"));
    }
  }
  CHECK(count_files(path()) == 1);
}

TEST_CASE_FIXTURE(Place, "a folder's official archive is read, unless it has been unpacked") {
  write("cifar-10-python.tar.gz", gzip(tar(python_release(2, 3))));
  check_usual_images(*open_data_set({}, path()));
  for (const auto& [name, bytes] : python_release(1, 1)) write(name, bytes);
  CHECK(open()->count(Split::kTrain) == 5);
}

TEST_CASE_FIXTURE(Place, "a bad archive is named for what is wrong with it") {
  Files files = binary_release(2, 3);
  const std::string good = gzip(tar(files));
  for (const std::size_t size : {std::size_t{100}, good.size() / 2, good.size() - 1}) {
    check_archive_refused(good.substr(0, size), "it is cut off. It has " + std::to_string(size) +
                                                    " bytes; the official archives have 170052171 (binary)");
  }
  std::string changed = good;
  changed[good.size() / 2] ^= 1;
  check_archive_refused(changed, "it is damaged");
  check_archive_refused(tar(files).substr(0, 9000), "it is cut off");
  check_archive_refused("", "it is empty");
  check_archive_refused("<!DOCTYPE html>", "it is a web page");
  check_archive_refused("some notes", "it is not a tar or zip archive");
  check_archive_refused(tar({{"notes", ""}}), "it holds neither release");
  check_archive_refused(tar_header("test_batch.bin", 0, '2') + tar({}), "test_batch.bin is a link");
  check_archive_refused(tar({{"a/test_batch", ""}, {"b/test_batch", ""}}), "two files named test_batch");
  files.erase("cifar-10-batches-bin/data_batch_4.bin");
  check_archive_refused(tar(files), "data_batch_4.bin: the archive lacks this file");
}

TEST_CASE_FIXTURE(Place, "an archive past a limit is refused from its headers") {
  check_archive_refused(tar_header("test_batch.bin", cifar::kMaxArchiveBytes + 1) + tar({}), "the limit of 1.0 GiB");
  Files many;
  for (Index entry = 0; entry <= cifar::kMaxArchiveEntries; ++entry) many[std::to_string(entry)] = "";
  check_archive_refused(tar(many), "the limit of 10000 entries");
}

}  // namespace
}  // namespace engine::test
